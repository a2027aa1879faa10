"""`craze routine`: prompts that run on a schedule."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Annotated

from cyclopts import App, Parameter

from actors import Latest
from craze.cli.flags.checks import local_directory
from craze.cli.flags.launch import NO_START_FLAGS, Directory, StartFlags
from craze.cli.flags.prompt_source import read_prompt
from craze.cli.flags.waiting import NO_CHECK_FLAGS, NO_PROMPT_FLAGS, CheckFlags, PromptFlags, Words
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import aligned
from craze.cli.several_sessions import collect_failures
from craze.cli.signals import fail_on_signal
from craze.cli.stderr import say
from craze.client.follow.context import Deadline
from craze.client.follow.text import brief_result
from craze.errors import Failure, UsageError
from craze.store.budget_rules import amount_text, limits_in
from craze.store.config import load_config
from craze.store.holds import saved_hold
from craze.store.hub_record import live_hub_record
from craze.store.paths import display_path, namespace
from craze.store.routines import Routine, RoutineRun, read_routine, routine_names
from craze.store.turn_results import ResultStore
from craze.system.ids import short_id
from craze.system.terminal_text import row_text, strip_controls
from craze.system.units import instant
from craze.system.user_service import is_installed, service_name
from craze.tasks.routines import changes
from craze.tasks.routines.occurrence import is_at_work, is_starting, run_now
from craze.tasks.routines.schedule import own_zone_name, time_zone
from protocol.codec import to_json
from protocol.control.results import CHECK_CHARS
from protocol.control.session_info import hold_state
from protocol.frozen import frozen
from protocol.times import Time, format_time

routine = App(name="routine", version_flags=())
_PREFIX = "craze routine"
_LATE_SECONDS = 120
_SHOWN_RUNS = 10
Name = Annotated[str, Parameter(name="NAME", help="The routine's name.")]


def _help(text: str, metavar: str) -> Parameter:
    return Parameter(help=text, metavar=metavar)


@frozen
class ListedRun:
    at: Time
    status: str
    """Whether it started."""
    outcome: str
    """How it stands now, in words."""
    due_at: Time = ""
    session: str = ""
    short: str = ""
    note: str = ""


@routine.command(sort_key=1)
async def add(
    name: Name,
    /,
    *words: Words,
    cron: Annotated[str, _help('When it runs, such as "0 3 * * *" or @daily.', "EXPR")] = "",
    tz: Annotated[str, _help("The schedule's time zone (default: yours).", "ZONE")] = "",
    precheck: Annotated[str | None, _help("Skip a run unless this exits 0.", "CMD")] = None,
    pr: Annotated[bool, Parameter(help="Open a draft pull request for each run's work.")] = False,
    directory: Directory = None,
    base: Annotated[str, _help("Where each run begins (default: this branch).", "REF")] = "",
    start: StartFlags = NO_START_FLAGS,
    checking: CheckFlags = NO_CHECK_FLAGS,
    source: PromptFlags = NO_PROMPT_FLAGS,
    json: Json = False,
) -> None:
    """Add a routine. One that an agent adds is only proposed."""
    if not cron.strip():
        raise UsageError('--cron is missing: give a schedule, such as "0 3 * * *"')
    if precheck is not None and not (
        0 < len(precheck.strip()) <= CHECK_CHARS and precheck.isprintable()
    ):
        raise UsageError(f"--precheck needs a command: one line of up to {CHECK_CHARS} characters")
    wanted = Routine(
        name=name,
        cron=" ".join(cron.split()),
        zone=tz.strip() or own_zone_name(),
        directory=local_directory(directory),
        spec=replace(start.spec(), base=base.strip()),
        check=checking.wanted(),
        precheck=(precheck or "").strip(),
        opens_pull=pr,
        prompt=await read_prompt(words, source, Deadline(Latest(0), math.inf), _PREFIX),
    )
    added = await changes.add_routine(wanted)
    if added.prompt != wanted.prompt:
        say("a key in the prompt was redacted, since a routine stores none", _PREFIX)
    _print_change(added, json=json)


@routine.command(name="list", sort_key=2)
def list_routines(*, json: Json = False) -> None:
    """List the routines, with the next and the last run of each."""
    with collect_failures(_PREFIX) as failures:
        found = []
        for name in routine_names():
            try:
                found.append(read_routine(name))
            except Failure as failure:
                failures.append(failure)
        if json:
            print(json_line({"routines": [*map(_document, found)]}), end="")
        elif found:
            heading = ("NAME", "STATE", "CRON", "NEXT", "LAST", "DIR")
            print(aligned([heading, *map(_row, found)]), end="")
        elif not failures:
            print("no routines; craze routine add makes one")
        _say_if_no_hub(found)


@routine.command(sort_key=3)
def status(name: Name = "", /, *, json: Json = False) -> None:
    """Show what a routine does, and how its latest runs went."""
    if not name:
        list_routines(json=json)
        return
    found = read_routine(name)
    print(json_line(_document(found)) if json else _described(found), end="")
    _say_if_no_hub([found])


@routine.command(sort_key=4)
async def run(name: Name, /, *, json: Json = False) -> None:
    """Run a routine now, with its precheck. Its schedule stays as it is."""
    interrupted = Failure("interrupted; its session may start all the same: see craze ps")
    async with fail_on_signal(interrupted):
        done = await run_now(name)
    if json:
        print(json_line(_listed_run(done, done.status)), end="")
    elif done.status == "started":
        print(f"started {short_id(done.session_id)}")
        print(f"next: craze wait {short_id(done.session_id)}")
    elif done.status == "skipped":
        print(f"skipped: {done.note}")
    if done.status == "failed":
        raise Failure(done.note)


@routine.command(sort_key=5)
async def pause(name: Name, /, *, json: Json = False) -> None:
    """Start no more runs. One that is at work goes on."""
    _print_change(await changes.pause_routine(name), json=json)


@routine.command(sort_key=6)
async def resume(name: Name, /, *, json: Json = False) -> None:
    """Activate a paused or a proposed routine."""
    _print_change(await changes.resume_routine(name), json=json)


@routine.command(sort_key=7)
async def rm(name: Name, /, *, json: Json = False) -> None:
    """Remove a routine. The sessions of its runs stay."""
    await changes.remove_routine(name)
    print(json_line({"status": "removed", "name": name}) if json else f"removed {name}\n", end="")


def _print_change(changed: Routine, *, json: bool) -> None:
    name = changed.name
    if json:
        print(json_line(_document(changed)), end="")
    elif changed.state == "proposed":
        print(f"{name} is proposed; a person activates it with: craze routine resume {name}")
    elif changed.state == "active":
        print(f"{name} is active; its next run is at {_next(changed)}")
        if not is_installed(service_name(namespace())):
            say("craze service install brings routines back after a reboot", _PREFIX)
    else:
        print(f"{name} is paused")


def _say_if_no_hub(routines: list[Routine]) -> None:
    if any(each.state == "active" for each in routines) and not live_hub_record():
        say("no hub is running, so no routine will; craze service start starts it", _PREFIX)


def _document(shown: Routine) -> dict[str, object]:
    """The stored routine, with its next time and each run's outcome."""
    runs = [_listed_run(each, _outcome(shown, each)) for each in shown.runs]
    due = format_time(changes.next_due(shown)) if shown.state == "active" else None
    return {**to_json(shown), "nextAt": due, "runs": runs}


def _listed_run(run: RoutineRun, outcome: str) -> ListedRun:
    session, short = run.session_id, short_id(run.session_id)
    return ListedRun(run.at, run.status, outcome, run.due_at, session, short, run.note)


def _row(shown: Routine) -> list[str]:
    last = _outcome(shown, shown.runs[-1]) if shown.runs else "-"
    cells = (shown.name, shown.state, shown.cron, _next(shown), last, display_path(shown.directory))
    return [*map(row_text, cells)]


def _described(shown: Routine) -> str:
    """All that a person needs in order to judge a proposal, with nothing cut."""
    spec, by = shown.spec, shown.proposed_by and f" (added by {short_id(shown.proposed_by)})"
    if not (spec.permission_mode or spec.profile) and (default := load_config().permissions):
        spec = spec.with_permissions(default)
    limits = (spec.permissions, spec.mode and f"{spec.mode} mode", spec.sandbox and "sandboxed")
    facts = {
        "state": shown.state + by,
        "cron": f"{shown.cron} {shown.zone and f'({shown.zone})'}",
        "next": _next(shown),
        "directory": f"{display_path(shown.directory)}, from {spec.base}",
        "agent": f"{spec.provider} {spec.model}",
        "permissions": ", ".join(each for each in limits if each)
        + (", no sandbox" if spec.sandbox is False else ""),
        "budget": ", ".join(amount_text(*each) for each in limits_in(spec.budget).items()),
        "precheck": shown.precheck,
        "check": shown.check.command if shown.check else "",
        "then": "opens a draft pull request" if shown.opens_pull else "",
    }
    text = aligned([(key, strip_controls(value)) for key, value in facts.items() if value])
    text += "\n" + "".join(f"> {line}\n" for line in strip_controls(shown.prompt).splitlines())
    if shown.runs:
        text += "\n" + aligned([("RUN", "SESSION", "OUTCOME", ""), *_run_rows(shown)])
    return text


def _run_rows(shown: Routine) -> Iterator[list[str]]:
    for each in reversed(shown.runs[-_SHOWN_RUNS:]):
        at, due = instant(each.at), instant(each.due_at, math.inf)
        late = f"caught up for {_clock(shown, due)}" if at - due > _LATE_SECONDS else ""
        notes = " · ".join(filter(None, (each.note, late if each.due_at else "by hand")))
        cells = (_clock(shown, at), short_id(each.session_id) or "-", _outcome(shown, each), notes)
        yield [row_text(cell, 400) for cell in cells]


def _outcome(shown: Routine, run: RoutineRun) -> str:
    if run.status == "starting" and not is_starting(shown.name):
        return "cut off"
    with suppress(Failure):  # A damaged result leaves the run as `started`.
        hold = saved_hold(run.session_id) if run.session_id else None
        if run.session_id and is_at_work(run.session_id):
            return "limited" if hold_state(hold) == "limited" else "running"
        if hold:
            return hold.state
        if run.session_id and (summary := ResultStore(run.session_id).summary()):
            return brief_result(summary)
    return run.status


def _next(shown: Routine) -> str:
    if shown.state != "active":
        return "-"
    due = changes.next_due(shown)
    return _clock(shown, due) + (" (missed)" if time.time() - due > _LATE_SECONDS else "")


def _clock(shown: Routine, at: float) -> str:
    return f"{datetime.fromtimestamp(at, time_zone(shown.zone)):%a %Y-%m-%d %H:%M %Z}"
