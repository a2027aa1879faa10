"""Which asks craze answers by itself, and which it leaves to a person. No I/O.

In plan mode, in ask mode and with the read-only profile, craze approves nothing but reading.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from craze.agents.interface import AskOpened
from craze.session.answers import answerable
from protocol.control.asks import Answer, Permission, Question
from protocol.control.launch import LaunchSpec
from protocol.control.rights import mode_limit
from protocol.control.settings import Mode
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

_SPEAKS_OF_ASKING = lazy_pattern(r"\bask|approv|confirm|permission|prompt", re.IGNORECASE)


@frozen
class AutomaticAnswer:
    answer: Answer | None
    """None cancels the ask."""
    ends_turn: bool = False
    refusal: str = ""
    """Why a permission is rejected, for the user."""


def automatic_answer(
    opened: AskOpened, spec: LaunchSpec, *, one_shot: bool, mode_is_held: bool
) -> AutomaticAnswer | None:
    """craze's own answer, or None if a person must decide.

    `mode_is_held` says that the user, and not the agent, chose plan or ask mode.
    """
    ask = answerable(opened.ask)
    if isinstance(ask, Permission):
        return _permission(ask, spec, one_shot=one_shot, only_reads=opened.only_reads)
    if not (one_shot or spec.unattended):
        return None
    if isinstance(ask, Question):
        return AutomaticAnswer(
            Answer(answers={item.id: (item.options[0].id,) for item in ask.questions})
        )
    is_limited = mode_is_held or spec.profile == "read-only"
    if one_shot and not is_limited:
        return AutomaticAnswer(Answer(accept=True))
    return AutomaticAnswer(None, ends_turn=True)


def forbids_changes(spec: LaunchSpec) -> str | None:
    """Why every change is refused without asking a person, or None if it is not."""
    if spec.profile == "read-only":
        return "the session is read-only"
    return "the session is in ask mode" if spec.mode == "ask" else None


def modes_on_offer(modes: Iterable[Mode], spec: LaunchSpec) -> tuple[Mode, ...]:
    """`modes`, without an agent's promises to ask the user where it is craze that answers.

    Codex's `read-only` asks before each change, so there its very name would be false.
    """
    if spec.asks_permission:
        return tuple(modes)
    return tuple(
        replace(mode, name=mode.id, description="craze allows all that the agent asks")
        if _SPEAKS_OF_ASKING.search(f"{mode.name} {mode.description}") and not mode_limit(mode.id)
        else mode
        for mode in modes
        if mode.id != "read-only"
    )


def _permission(
    ask: Permission, spec: LaunchSpec, *, one_shot: bool, only_reads: bool
) -> AutomaticAnswer | None:
    if only_reads:
        return None if spec.permissions in ("prompt", "standard") else _allowing(ask)
    if why := forbids_changes(spec):
        return rejecting(ask, why)
    if spec.asks_permission:
        return None
    if spec.mode != "plan":
        return _allowing(ask)
    # `craze prompt` answers from its flags. An unattended session would wait for ever.
    is_alone = spec.unattended and not one_shot
    return rejecting(ask, "the session is in plan mode") if is_alone else None


def _allowing(ask: Permission) -> AutomaticAnswer:
    # Agents save "always" as a rule of their own, which would outlast this session's policy.
    option = ask.option_of_kind("allow_once", "allow_always")
    return AutomaticAnswer(Answer(option_id=option.option_id) if option else None)


def rejecting(ask: Permission, why: str) -> AutomaticAnswer:
    option = ask.option_of_kind("reject_once")  # The agent would save "never" as a rule.
    return AutomaticAnswer(Answer(option_id=option.option_id) if option else None, refusal=why)
