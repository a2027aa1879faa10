"""`/fork`: choosing the agent and the turn, and starting the new session."""

import trio

from craze.client.session import open_session
from craze.client.tui_launcher import Launcher
from craze.errors import Failure
from craze.store.registry import HostEntry, live_host
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from craze.tasks.fork import ForkOptions, ForkPlan, can_be_copied, plan_fork, row_to_fork
from craze.tui.actions.request import WORDS, ActionRequest
from craze.tui.state.action import ActionOutcome, ChoiceOption, Proposal, ReportStep
from craze.tui.state.popups import MenuItem
from craze.workspace.checkpoints.earlier_turn import end_of, turns_to_fork
from protocol.control.commands import Prompt, SetTitle
from protocol.control.hello import SENDER
from protocol.control.launch import EarlierTurn, LaunchSpec

_NOW, _IN_PLACE = "now", "in place"
_MOST_DIGITS = 9


async def propose_fork(request: ActionRequest) -> Proposal:
    async def run(report: ReportStep) -> ActionOutcome:
        assert request.launcher
        options = ForkOptions(
            spec=LaunchSpec(provider=agent.value),
            task=task.value,
            in_place=start.value == _IN_PLACE,
            turn=int(start.value) if start.value.isdecimal() else None,
        )
        report(f"starting {agent.value}")
        plan = await plan_fork(session, options)
        host = await _start(request.launcher, plan)
        line = f"forked {session.short} as {short_id(host.craze_session_id)}"
        return ActionOutcome(line, details=plan.notes, started=host)

    session = request.session
    row_to_fork(session)
    agent = await trio.to_thread.run_sync(_agent_option, request)
    start = await _start_option(request)
    task = request.text_option("prompt", WORDS, "say where the work stands")
    return Proposal(
        summary=[
            "This starts a new session, and briefs it on the conversation. "
            f"Session {session.short} stays as it is."
        ],
        options=[agent, start, task],
        yes="Yes, fork it",
        run=run,
    )


def _agent_option(request: ActionRequest) -> ChoiceOption:
    """Offer the agents that are ready, and the session's own. Raises `Failure`."""
    assert request.launcher
    own, states = request.session.provider, request.launcher.provider_choices()
    names = [*dict.fromkeys([own, *(each.id for each in states if each.state == "ready")])]
    if (wanted := request.flags.get("--provider", own)) not in names:
        why = next((each.reason for each in states if each.id == wanted), "")
        raise Failure(f"can't start {row_text(wanted, 40)}: {why or 'one of ' + ', '.join(names)}")
    return ChoiceOption("agent", [MenuItem(name, name) for name in names], wanted)


async def _start_option(request: ActionRequest) -> ChoiceOption:
    """Offer a copy of the files as they are now or were after a turn, or no copy."""
    session, flags = request.session, request.flags
    in_place = MenuItem(_IN_PLACE, "now, in the same directory")
    if "--turn" not in flags and not await can_be_copied(session.workspace):
        return ChoiceOption("from", [in_place], _IN_PLACE)
    wanted = _IN_PLACE if "--in-place" in flags else _NOW
    if (turn := flags.get("--turn")) is not None:
        if not turn.isdecimal() or len(turn) > _MOST_DIGITS or wanted == _IN_PLACE:
            raise Failure("--turn takes a turn's number, and does not go with --in-place")
        await trio.to_thread.run_sync(end_of, EarlierTurn(session.id, int(turn)))
        wanted = str(int(turn))
    turns = await trio.to_thread.run_sync(turns_to_fork, session.id)
    earlier = [MenuItem(f"{n}", f"after turn {n}: {text}") for n, text in reversed(turns.items())]
    return ChoiceOption("from", [MenuItem(_NOW, "now, in a copy"), *earlier, in_place], wanted)


async def _start(launcher: Launcher, plan: ForkPlan) -> HostEntry:
    assert plan.new.directory
    async with (
        launcher.start(
            workspace=plan.new.directory, spec=plan.new.spec, prompt=plan.new.title
        ) as launched,
        open_session(launched.dialer, SENDER) as session,
    ):
        await session.attach()
        await session.call(SetTitle(plan.new.title))
        await session.call(Prompt("queue", plan.prompt))
        launched.keep()
    if (host := live_host(launched.host_id)) is None:
        raise Failure("the fork ended as soon as it had started")
    return host
