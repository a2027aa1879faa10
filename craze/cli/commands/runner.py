"""`craze runner`: connect to a forge, and do the work that is assigned there."""

import os
import sys
import time
from typing import Annotated

from cyclopts import App, Parameter

from craze.cli.commands.forge import typed_token
from craze.cli.flags.checks import workspace_path
from craze.cli.flags.forge import ProfileName
from craze.cli.flags.machine import PoolFlag, checked_pool
from craze.cli.output.json_lines import json_line
from craze.cli.output.table import aligned
from craze.cli.signals import cancel_on_signal
from craze.cli.stderr import diagnostics_to, say_line, say_timed
from craze.errors import UsageError
from craze.fleet.pulls import nudge_ci_watches
from craze.forge import invitations, profiles
from craze.forge.connect import checked_clone, ci_limit_of, verify_access
from craze.forge.profiles import DEFAULT_NAME, MIN_POLL_SECONDS, Profile
from craze.runner.forge_tools.integrations import listed, not_set_up
from craze.runner.launch import start_runner, with_provider
from craze.runner.status import AssignmentStatus, read_status
from craze.store.callers import require_no_limit
from craze.system.ids import short_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text, strip_controls
from craze.system.units import age_since, instant, parse_duration

runner = App(name="runner", version_flags=())
_MOST_AT_ONCE, _MOST_IN_POOL = 8, 64
_SHORTEST_LEASE = 5
_Text = str | None


def _help(text: str, metavar: str) -> Parameter:
    return Parameter(help=text, metavar=metavar)


@runner.command(sort_key=1)
async def connect(
    *,
    forge: Annotated[_Text, _help("github, gitea or forgejo.", "KIND")] = None,
    url: Annotated[_Text, _help("The forge's address, unless it is github.com.", "URL")] = None,
    repo: Annotated[_Text, _help("The repository.", "OWNER/NAME")] = None,
    new_token: Annotated[bool, Parameter(help="Ask for a token, though one is saved.")] = False,
    directory: Annotated[
        _Text, Parameter(name=["--dir", "-C"], help="A clone (default: here).", metavar="DIR")
    ] = None,
    provider: Annotated[_Text, _help("The agent.", "ID")] = None,
    model: Annotated[_Text, _help("Its model.", "ID")] = None,
    profile: Annotated[_Text, _help("read-only, standard or full (the default).", "LEVEL")] = None,
    label: Annotated[_Text, _help("The label that assigns (default: craze).", "LABEL")] = None,
    check: Annotated[_Text, _help("A command that must pass after each turn.", "CMD")] = None,
    trust: Annotated[_Text, _help("Trust only these, not every member.", "LOGIN,...")] = None,
    integrations: Annotated[_Text, _help("Services that agents may search.", "NAME,...")] = None,
    push: Annotated[
        bool | None, Parameter(negative="--no-push", help="Open pull requests (the default).")
    ] = None,
    sandbox: Annotated[
        bool | None, Parameter(negative="--no-sandbox", help="Confine agents (the default).")
    ] = None,
    ci_interval: Annotated[_Text, _help("Between looks at CI (default: 30s).", "DURATION")] = None,
    name: ProfileName = DEFAULT_NAME,
) -> None:
    """Check and save a profile. The token is typed, piped in, or in CRAZE_FORGE_TOKEN."""
    require_no_limit("connect a forge")
    directory = directory or os.environ.get(profiles.OVERRIDES["directory"]) or None
    given = {
        "forge": forge,
        "url": url,
        "repository": repo,
        "directory": None if directory is None else workspace_path(directory, "--dir"),
        "provider": provider,
        "model": model,
        "permissions": profile,
        "label": label and label.strip(),
        "check": check,
        "trusted": None if trust is None else _names(trust),
        "integrations": None if integrations is None else _names(integrations),
        "push": push,
        "sandbox": sandbox,
        "ci_interval": None if ci_interval is None else _seconds(ci_interval, "--ci-interval"),
    }
    flags = {key: value for key, value in given.items() if value is not None}
    wanted = profiles.with_changes(_saved_or_new(name), profiles.overrides(os.environ) | flags)
    if not (wanted.forge and wanted.repository):
        raise UsageError("give --forge and --repo, and --url unless it is github.com")
    wanted = await _check_and_save(name, wanted, new_token=new_token)
    flag = "" if name == DEFAULT_NAME else f" --name {name}"
    print(
        row_text(
            f"craze runner start{flag} gives {wanted.provider} the issues labelled {wanted.label}"
        )
    )


def _names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.replace(",", " ").split()))


def _saved_or_new(name: str) -> Profile:
    return profiles.saved_profile(name) or Profile(directory=workspace_path(None, "--dir"))


async def _check_and_save(name: str, wanted: Profile, *, new_token: bool = False) -> Profile:
    address, wanted = wanted.address, with_provider(wanted)
    if new_token or not wanted.token:
        wanted = profiles.with_changes(wanted, {"token": await typed_token(address.url)})
    checked_clone(wanted := profiles.checked_profile(wanted))
    login = await verify_access(wanted)
    profiles.save_profile(name, wanted)
    await nudge_ci_watches()
    print(row_text(f"connected to {address.web} as {login}", 1000))
    if limit := await ci_limit_of(wanted):
        print(limit)
    for each in listed(wanted).integrations:
        if not each.ready:
            print(f"{not_set_up(each.name)}, so agents cannot search it")
    return wanted


@runner.command(sort_key=3)
async def invite(*, name: ProfileName = DEFAULT_NAME) -> None:
    """Print a code with which another machine joins. It has the settings, and no token."""
    require_no_limit("read a profile")
    profile = profiles.load_profile(name)
    print(invitations.join_code(profile))
    say_line(f"in a clone of {profile.address.web}, run: craze runner start --join CODE")


async def _join(name: str, code: str) -> None:
    """Save a code's settings as the profile. They are shown before a token is asked for."""
    saved, settings = _saved_or_new(name), invitations.settings_in(code)
    wanted = profiles.with_changes(saved, settings | profiles.overrides(os.environ))
    invitations.check_joining(saved, wanted, name)
    for key in settings:
        new, old = _setting(wanted, key), _setting(saved, key)
        was = f" (was {old or 'none'})" if saved.provider and old != new else ""
        if new or was:
            print(strip_controls(f"{key.replace('_', ' ')}: {new or 'none'}{was}"), flush=True)
    await _check_and_save(name, wanted)
    sys.stdout.flush()


def _setting(profile: Profile, key: str) -> str:
    value = getattr(profile, key)
    if key == "trusted" and not value:
        return "every member"
    return ", ".join(value) if isinstance(value, tuple) else str(value)


@runner.command(sort_key=2)
async def start(
    *,
    once: Annotated[bool, Parameter(help="Do the work that is there now, and exit.")] = False,
    join: Annotated[_Text, _help("First save the profile that an invite gave.", "CODE")] = None,
    poll_interval: Annotated[str, _help("Between polls (default: 10s).", "DURATION")] = "10s",
    max_concurrent: Annotated[int, _help("Agents at work, 1 to 8 (default: 2).", "N")] = 2,
    lease: Annotated[str, _help("Until a takeover if it dies (default: 5m).", "DURATION")] = "5m",
    pool: PoolFlag = None,
    name: ProfileName = DEFAULT_NAME,
) -> None:
    """Poll the forge for assignments, in the foreground."""
    require_no_limit("start a runner")
    interval = _seconds(poll_interval, "--poll-interval")
    if (lease_seconds := _seconds(lease, "--lease")) < _SHORTEST_LEASE:
        raise UsageError(f"--lease must be at least {_SHORTEST_LEASE}s")
    if not 1 <= max_concurrent <= (most := _MOST_IN_POOL if pool else _MOST_AT_ONCE):
        raise UsageError(f"--max-concurrent must be from 1 to {most}")
    pool = checked_pool(pool)
    if join is not None:
        await _join(name, join)
    with diagnostics_to(say_timed, say_timed):
        async with cancel_on_signal() as scope:
            await start_runner(
                name,
                once=once,
                interval=interval,
                slots=max_concurrent,
                lease=lease_seconds,
                pool=pool,
            )
    if scope.cancelled_caught:
        say_timed("stopped; sessions go on, and the next start takes them up")


@runner.command(sort_key=3)
async def status(
    *,
    json: Annotated[bool, Parameter(help="Print the answer as JSON.")] = False,
    name: ProfileName = DEFAULT_NAME,
) -> None:
    """Show which runner has which issue."""
    found = await read_status(name)
    if json:
        await write_stdout(json_line(found))
        return
    here = f"running (pid {found.pid})" if found.pid else "not running"
    header = "ISSUE", "STATE", "RUNNER", "HEARTBEAT", "PULL", "SESSION", "TITLE"
    rows = [header, *map(_status_row, found.assignments)]
    table = aligned(rows) if found.assignments else "no open issue has its label\n"
    await write_stdout(f"the runner of profile {name} is {here}\n{table}")


def _status_row(each: AssignmentStatus) -> list[str]:
    cells = (
        f"#{each.issue}",
        each.state,
        each.runner + (" (this one)" if each.mine else ""),
        each.heartbeat and age_since(instant(each.heartbeat), time.time()),
        f"#{each.pull}" if each.pull else "",
        each.session and short_id(each.session),
        each.title,
    )
    return [row_text(cell, 60) or "-" for cell in cells]


def _seconds(text: str, flag: str) -> float:
    """Parse the interval that `flag` gave. Raises `UsageError`."""
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise UsageError(f"{flag} {error}") from None
    if seconds < MIN_POLL_SECONDS:
        raise UsageError(f"{flag} must be at least 100ms")
    return seconds
