"""`craze race`: give one task to several agents, and pick the winner by a check."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from actors import move_on_when
from craze.cli.finishing import NOT_DONE, print_work_result
from craze.cli.flags.checks import checked_title, local_directory
from craze.cli.flags.launch import NO_START_FLAGS, Directory, StartFlags, Title
from craze.cli.flags.machine import PoolFlag, checked_pool, chosen_locator, say_what_is_not_carried
from craze.cli.flags.prompt_source import read_prompt
from craze.cli.flags.waiting import (
    NO_CHECK_FLAGS,
    NO_PROMPT_FLAGS,
    CheckFlags,
    PromptFlags,
    ResultFlags,
    Words,
)
from craze.cli.output.detail_cells import cost_text
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.live_block import can_redraw, live_block
from craze.cli.output.table import aligned
from craze.cli.session_command import open_follow_context, print_out
from craze.cli.stderr import say
from craze.client.follow.context import FollowContext
from craze.client.follow.results import EXIT_CODES
from craze.client.roster.row_status import until_text
from craze.errors import Failure, UsageError
from craze.fleet.sessions import read_fleet
from craze.store.callers import require_no_limit
from craze.system.terminal_text import row_text
from craze.system.units import counted, duration, listed
from craze.tasks.land import LandOptions, LandResult
from craze.tasks.land import land as land_session
from craze.tasks.race import Race, RacePlan
from craze.tasks.race_rules import Entrant
from protocol.codec import member
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen

MOST_ENTRANTS = 16
_PREFIX = "craze race"
Agents = Annotated[
    tuple[str, ...],
    Parameter(name="--with", help="The entrants, each AGENT or AGENT:MODEL.", metavar="A,B,..."),
]


@frozen
class RaceResult:
    """The JSON of `craze race`."""

    label: str
    entrants: tuple[Entrant, ...]
    winner: str | None = member(None, always=True)
    landing: LandResult | None = None


async def race(
    *words: Words,
    agents: Agents = (),
    checking: CheckFlags = NO_CHECK_FLAGS,
    first: Annotated[bool, Parameter(help="End as soon as one has passed.")] = False,
    land: Annotated[bool, Parameter(help="Land the winner's work.")] = False,
    directory: Directory = None,
    base: Annotated[str, Parameter(help="Where all begin (default: HEAD).", metavar="REF")] = "",
    title: Title = None,
    time_limit: Annotated[
        str | None, Parameter(name="--timeout", help="Decide after this long.", metavar="D")
    ] = None,
    start: StartFlags = NO_START_FLAGS,
    source: PromptFlags = NO_PROMPT_FLAGS,
    pool: PoolFlag = None,
    json: Json = False,
) -> int:
    label = f"race-{secrets.token_hex(3)}"
    shared = replace(start, label=(*(start.label or ()), label)).spec()
    specs = _entrant_specs(agents, replace(shared, pool=checked_pool(pool)))
    if (check := checking.wanted()) is None:
        raise UsageError("--check is missing: it picks the winner")
    cleaned, seconds = checked_title(title), ResultFlags(timeout=time_limit).seconds()
    async with open_follow_context(chosen_locator(None), seconds, json=json) as context:
        if land:
            require_no_limit("land")
        plan = RacePlan(
            directory=local_directory(directory),
            specs=specs,
            prompt=await read_prompt(words, source, context.deadline, _PREFIX),
            check=check,
            title=cleaned,
            base=base.strip(),
            first=first,
            is_watched=can_redraw(),
        )
        if pool:
            await say_what_is_not_carried(plan.directory, _PREFIX)
        result = await _run(plan, context, label)
        if land and result.winner:
            result = replace(result, landing=await _land(context, result.winner))
        await print_out(context, json_line(result) if json else _plain(result, will_land=land))
        if result.landing and not json:
            await print_work_result(result.landing, json=False)
    return _exit_code(result)


def _entrant_specs(agents: Sequence[str], shared: LaunchSpec) -> tuple[LaunchSpec, ...]:
    if shared.provider:
        raise UsageError("a race takes its agents from --with, and not from --provider")
    named = [each.strip().partition(":") for text in agents for each in text.split(",")]
    if not 2 <= len(named) <= MOST_ENTRANTS or not all(agent for agent, _, _ in named):
        raise UsageError(f"--with needs 2 to {MOST_ENTRANTS} agents, as in claude,codex,codex")
    return tuple(
        replace(shared, provider=agent, model=model or shared.model) for agent, _, model in named
    )


async def _run(plan: RacePlan, context: FollowContext, label: str) -> RaceResult:
    """Run the race under a live table. After a signal nothing wins, so nothing is deleted."""
    contest = Race(plan, context, lambda text: block.say(f"{_PREFIX}: {text}"))
    standings = contest.standings
    async with live_block(lambda: _table(standings.value)) as block:
        winner = await contest.run()
        if context.deadline.is_interrupted:
            winner = None
        if winner:
            await contest.delete_losers(winner)
    return RaceResult(label, standings.value, winner.session if winner else None)


async def _land(context: FollowContext, session_id: str) -> LandResult:
    session = read_fleet().find(session_id)
    async with move_on_when(partial(context.deadline.signals.wait_for, bool)):
        report = partial(say, prefix=session.short)
        return await land_session(session, LandOptions(), report)
    raise Failure(f"interrupted; craze land {session.short} lands the winner")


def _exit_code(result: RaceResult) -> int:
    if result.winner:
        return NOT_DONE if result.landing and result.landing.reason else 0
    return max(NOT_DONE, *(EXIT_CODES.get(each.verdict, 0) for each in result.entrants))


def _plain(result: RaceResult, *, will_land: bool) -> str:
    lines = [*_remarks(result.entrants)]
    if winner := next((each for each in result.entrants if each.session == result.winner), None):
        lines.append(f"winner: {winner.short} ({winner.provider})")
        if losers := sum(each.deleted for each in result.entrants):
            lines.append(f"deleted {counted(losers, 'loser')}; craze restore ID brings one back")
        if not will_land:
            lines.append(f"next: craze diff {winner.short} · craze land {winner.short}")
    elif any(each.session for each in result.entrants):
        lines.append(f"no winner; all are kept: craze ps --all --label {result.label}")
    return _table(result.entrants) + "".join(row_text(line, 1000) + "\n" for line in lines)


def _remarks(entrants: Sequence[Entrant]) -> Iterator[str]:
    for each in entrants:
        if each.verdict == "error":
            yield f"{each.short or each.provider}: {each.error or 'its check never ran'}"
        if each.changed_tests:
            yield f"{each.short} changed tests: {listed(each.changed_tests)}"


def _table(entrants: Sequence[Entrant]) -> str:
    heading = ("SESSION", "AGENT", "VERDICT", "ROUNDS", "LINES", "TIME", "COST", "")
    return aligned([heading, *map(_row, entrants)])


def _row(entrant: Entrant) -> list[str]:
    is_running = entrant.verdict == "running"
    stage = "waiting" if entrant.waiting else "running" if entrant.session else "starting"
    flags = {
        f"limited {until_text(entrant.hold)}": entrant.hold,
        "changed tests": entrant.changed_tests,
        "added tests": entrant.new_tests,
        "no changes": entrant.files == 0 and entrant.verdict in ("passed", "failed"),
    }
    return [
        row_text(entrant.short) or "-",
        row_text(entrant.provider, 24),
        stage if is_running else entrant.verdict.replace("_", " "),
        str(entrant.rounds or "-"),
        "-" if entrant.added is None else f"+{entrant.added} -{entrant.removed}",
        duration(entrant.duration_ms / 1000) if entrant.duration_ms else "-",
        cost_text(entrant.cost) if entrant.cost else "-",
        ", ".join(flag for flag, applies in flags.items() if applies),
    ]
