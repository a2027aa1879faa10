"""Starts a runner: it loads the profile, takes its lock, checks the set-up and connects."""

import hashlib
import logging
import os
from dataclasses import replace
from pathlib import Path

import trio

from craze.agents.availability import state_of
from craze.agents.providers import refuse_launch, resolve_provider
from craze.agents.sandbox import sandbox_request
from craze.errors import Failure
from craze.forge.connect import checked_clone, open_forge
from craze.forge.git_remote import GitRemote
from craze.forge.profiles import Profile, load_profile, profile_dir
from craze.runner.context import RunnerContext
from craze.runner.poller import run_runner
from craze.runner.record import AssignmentFiles
from craze.runner.sessions import launch_spec
from craze.store.config import load_config
from craze.system.locks import Lock, read_holder, try_lock
from craze.workspace.git import Git
from craze.workspace.repository import real_path
from craze.workspace.sandbox.confinement import open_sandbox

log = logging.getLogger(__name__)


async def start_runner(name: str, *, once: bool, interval: float, slots: int) -> None:
    profile = with_provider(load_profile(name))
    profile = replace(profile, directory=str(real_path(profile.directory)))
    clone = checked_clone(profile)
    _forget_in_environment(profile.token)
    with _lock(name):
        _refuse_unready(profile)
        records = AssignmentFiles(
            name, hashlib.sha256(profile.address.web.encode()).hexdigest()[:12]
        )
        async with open_forge(profile.address, profile.token) as forge:
            context = RunnerContext(
                profile=profile,
                clone=clone,
                forge=forge,
                remote=GitRemote(Git(clone.root), profile.address, profile.token),
                records=records,
                slots=trio.CapacityLimiter(slots),
                once=once,
            )
            log.info("taking issues labelled %s from %s", profile.label, profile.address.web)
            await run_runner(context, interval)


def with_provider(profile: Profile) -> Profile:
    """Fill in the profile's provider. Raises `Failure` if no assignment could run with it."""
    config = load_config()
    if not config.journal:
        raise Failure("the runner reads results from the journal, which is off")
    provider = resolve_provider(profile.provider, config, {}).provider
    profile = replace(profile, provider=provider.id)
    refuse_launch(provider, launch_spec(profile), environ={})
    return profile


def _refuse_unready(profile: Profile) -> None:
    """Fail now if no session could start, or the runner would claim every issue and fail each."""
    config = load_config()
    provider = resolve_provider(profile.provider, config, {}).provider
    if (state := state_of(provider)).state != "ready":
        raise Failure(f"provider {provider.id} cannot start: {state.reason}; {state.fix}")
    if profile.sandbox:
        try:
            open_sandbox(sandbox_request(provider, Path(profile.directory), config))
        except Failure as failure:
            raise Failure(f"{failure}; craze runner connect --no-sandbox does without") from None


def _forget_in_environment(token: str) -> None:
    """Delete every variable that holds the token, such as `GITHUB_TOKEN`, so no agent gets it."""
    for name in [name for name, value in os.environ.items() if token in value]:
        del os.environ[name]


def _lock(name: str) -> Lock:
    path = profile_dir(name) / "runner.lock"
    if (lock := try_lock(path)) is None:
        raise Failure(f"profile {name} has a runner already (pid {read_holder(path).pid or '?'})")
    lock.sign("runner")
    return lock
