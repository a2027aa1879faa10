"""Starts a runner: it loads the profile, takes its lock, checks the set-up and connects."""

import hashlib
import logging
import os
import socket
from dataclasses import replace
from pathlib import Path

import trio

from craze.agents.availability import state_of
from craze.agents.providers import refuse_launch, resolve_provider
from craze.agents.sandbox import sandbox_request
from craze.client.machines.carry import left_behind
from craze.errors import Failure
from craze.forge.connect import checked_clone, open_forge
from craze.forge.git_remote import GitRemote
from craze.forge.profiles import Profile, load_profile, profile_dir
from craze.forge.secret_scan import SeenCredentials
from craze.runner.context import RunnerContext
from craze.runner.poller import run_runner
from craze.runner.record import AssignmentFiles
from craze.runner.sessions import check_of, launch_spec
from craze.store.config import load_config, pool_named
from craze.store.paths import craze_dir
from craze.system.locks import Lock, is_held, read_holder, try_lock
from craze.tasks.pools.start import job_settings
from craze.workspace.checks import ShellChecks
from craze.workspace.git import Git
from craze.workspace.landing.commits import user_identity
from craze.workspace.repository import real_path
from craze.workspace.sandbox.confinement import open_sandbox

_LOCK_FILE = "runner.lock"

log = logging.getLogger(__name__)


async def start_runner(
    name: str, *, once: bool, interval: float, slots: int, lease: float, pool: str = ""
) -> None:
    source, credentials = _ProfileSource(name, pool), SeenCredentials()
    source.read()
    with _lock(name):
        while True:
            profile = source.read()
            clone = checked_clone(profile)
            await _ensure_identity(clone.root)
            if pool and (note := await left_behind(profile.directory)):
                log.warning("in a pool, %s", note)
            async with open_forge(profile.address, profile.token) as forge:
                context = RunnerContext(
                    profile=profile,
                    read_profile=source.read,
                    runner_name=f"{name}@{_machine_id()}",
                    lease_seconds=lease,
                    clone=clone,
                    forge=forge,
                    remote=GitRemote(Git(clone.root), profile.address, profile.token),
                    records=records_of(name, profile),
                    slots=trio.CapacityLimiter(slots),
                    once=once,
                    pool=pool,
                    credentials=credentials,
                )
                log.info("taking issues labelled %s from %s", profile.label, profile.address.web)
                await run_runner(context, interval)
            if once:
                return


class _ProfileSource:
    """Reads a profile as it is now, and checks it whenever it has changed."""

    def __init__(self, name: str, pool: str) -> None:
        self._pool = pool
        self._name, self._environ = name, dict(os.environ)  # The token is about to leave that.
        self._loaded: Profile | None = None
        self._checked = Profile()

    def read(self) -> Profile:
        if (loaded := load_profile(self._name, self._environ)) != self._loaded:
            profile = replace(with_provider(loaded), directory=str(real_path(loaded.directory)))
            checked_clone(profile)
            _forget_in_environment(profile.token)
            _refuse_unready(profile, self._pool)
            self._loaded, self._checked = loaded, profile
        return self._checked


def records_of(name: str, profile: Profile) -> AssignmentFiles:
    return AssignmentFiles(name, hashlib.sha256(profile.address.web.encode()).hexdigest()[:12])


def runner_pid(name: str) -> int:
    """The pid of the profile's runner, or 0 if it is not running."""
    path = profile_dir(name) / _LOCK_FILE
    return (read_holder(path).pid or 0) if is_held(path) else 0


def with_provider(profile: Profile) -> Profile:
    """Fill in the profile's provider. Raises `Failure` if no assignment could run with it."""
    config = load_config()
    if not config.journal:
        raise Failure("the runner reads results from the journal, which is off")
    provider = resolve_provider(profile.provider, config, {}).provider
    profile = replace(profile, provider=provider.id)
    refuse_launch(provider, launch_spec(profile), environ={})
    return profile


def _refuse_unready(profile: Profile, pool: str) -> None:
    """Fail now if no session could start, or the runner would claim every issue and fail each."""
    config = load_config()
    provider = resolve_provider(profile.provider, config, {}).provider
    state = state_of(provider)
    if pool:  # The agent and the check run in the job.
        job_settings(pool_named(pool, config), os.environ)
    elif state.state == "needs_setup" and profile.model:  # That is only about a default model.
        from craze.llm.models.files import native_dir
        from craze.llm.models.table_loader import load_table

        load_table(native_dir(), os.environ).resolve(profile.model)
    elif state.state != "ready":
        raise Failure(f"provider {provider.id} cannot start: {state.reason}; {state.fix}")
    checks, check = ShellChecks(Path(profile.directory)), check_of(profile)
    if check and (fault := check.fault() or (None if pool else checks.obstacle(check.command))):
        raise Failure(fault)
    if profile.sandbox:
        try:
            open_sandbox(sandbox_request(provider, Path(profile.directory), config))
        except Failure as failure:
            raise Failure(f"{failure}; craze runner connect --no-sandbox does without") from None


async def _ensure_identity(clone: Path) -> None:
    """A service account's git may have no name to commit under."""
    try:
        await user_identity(clone)
    except Failure:
        for role in ("GIT_AUTHOR", "GIT_COMMITTER"):
            os.environ.setdefault(f"{role}_NAME", "craze")
            os.environ.setdefault(f"{role}_EMAIL", "craze@localhost")


def _machine_id() -> str:
    """Tells machines apart on the forge, which is not told their names."""
    return hashlib.sha256(os.fsencode(f"{socket.gethostname()} {craze_dir()}")).hexdigest()[:6]


def _forget_in_environment(token: str) -> None:
    """Delete every variable that holds the token, such as `GITHUB_TOKEN`, so no agent gets it."""
    for name in [name for name, value in os.environ.items() if token in value]:
        del os.environ[name]


def _lock(name: str) -> Lock:
    path = profile_dir(name) / _LOCK_FILE
    if (lock := try_lock(path)) is None:
        raise Failure(f"profile {name} has a runner already (pid {read_holder(path).pid or '?'})")
    lock.sign("runner")
    return lock
