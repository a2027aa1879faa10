"""Which session a client acts for, and what one session may ask of another.

A person may ask anything, and anyone may read.
"""

from dataclasses import replace
from typing import Any

import trio

from craze.errors import Failure
from craze.session.asks import BUDGET_ASK
from craze.store.callers import (
    current_rights,
    describe_limits,
    is_descendant,
    session_of,
    why_outside_budget,
)
from craze.system.ids import short_id
from craze.system.processes import Ancestor, ancestry
from craze.system.sockets import peer_pid
from protocol.control import commands
from protocol.control.asks import Ask, Permission, Plan
from protocol.control.calls import Call, Command
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.queries import AskAside
from protocol.control.results import Check
from protocol.control.rights import Rights, mode_limit, rights_of
from protocol.control.workspace import Rewind, RunCheck
from protocol.frozen import frozen

GUARDED = (Command, RunCheck, AskAside)
"""The calls that make a session do something."""
_GIVES_WORK = (
    commands.Prompt,
    commands.QueueAdd,
    commands.QueueEdit,
    commands.AddCheck,
    commands.Recover,
    AskAside,
)
_INTRODUCTION = b"for "
"""With a session id, the first line that the hub sends a host when it connects a session to it."""


@frozen(kw_only=True)
class Parties:
    """The session that calls and the one that is called."""

    caller: str
    limit: Rights
    """The caller's rights."""
    target: str
    rights: Rights
    is_descendant: bool
    outside_budget: str | None = None
    """Says so if the caller draws on a budget that the target does not."""


def authorize(call: Call[Any], caller: str, target: str, ask: Ask | None = None) -> None:
    """Raise `Refusal` unless session `caller` may make `call`. `ask` is what `call` answers."""
    if not caller:
        return
    try:
        parties = Parties(
            caller=caller,
            limit=current_rights(caller),
            target=target,
            rights=current_rights(target),
            is_descendant=is_descendant(target, caller),
            outside_budget=why_outside_budget(caller, target),
        )
    except Failure as failure:
        raise forbidden(str(failure)) from None
    if why := objection(call, parties, ask):
        raise forbidden(why)


def forbidden(why: str) -> Refusal:
    return Refusal("forbidden", why)


def objection(call: Call[Any], parties: Parties, ask: Ask | None = None) -> str | None:
    """Why the call is refused, or None."""
    caller, limit, target = parties.caller, parties.limit, f"session {short_id(parties.target)}"
    if isinstance(call, commands.Cancel | commands.Stop) and parties.is_descendant:
        return None
    after = _rights_after(call, parties.rights, ask)
    is_tightening = isinstance(call, commands.SetPermissions) and after.within(parties.rights)
    if is_tightening and parties.is_descendant:
        return None
    if isinstance(call, commands.AnswerAsk) and call.ask_id.startswith(BUDGET_ASK):
        return "only a person can answer an ask about a budget"
    if parties.outside_budget and isinstance(call, _GIVES_WORK):
        return parties.outside_budget
    if isinstance(call, commands.AnswerAsk) and not parties.is_descendant:
        if caller == parties.target:
            return "a session cannot answer its own ask"
        return f"a session answers only its descendants' asks, and {target} is not one"
    if limits := parties.rights.exceeded(limit):
        return f"{describe_limits(caller, limits)}, and {target} is not"
    action = _privileged_action(call, ask)
    if action and (limits := Rights(sandbox=True).exceeded(limit)):
        return f"{describe_limits(caller, limits)}, so it cannot {action}"
    if limits := after.exceeded(limit):
        return f"{describe_limits(caller, limits)}, so it cannot give {target} more"
    if not (after.within(parties.rights) or parties.is_descendant):
        return f"a session loosens only its descendants' limits, and {target} is not one"
    return None


def _privileged_action(call: Call[Any], ask: Ask | None) -> str | None:
    """What the call does, in words, if only a session that needs no permission may do that."""
    match call:
        case RunCheck() | commands.AddCheck() | commands.Prompt(check=Check()):
            return "run a check"
        case commands.Prompt() if call.from_row:
            return "send a stored prompt, which may have a check"
        case commands.Recover():
            return "recover a turn, which may have a check"
        case Rewind():
            return "rewind files"
        case commands.AnswerAsk(answer=answer) if isinstance(ask, Permission):
            chosen = (option for option in ask.options if option.option_id == answer.option_id)
            if any(not option.kind.startswith("reject") for option in chosen):
                return "allow a permission"
    return None


def _rights_after(call: Call[Any], rights: Rights, ask: Ask | None) -> Rights:
    match call:
        case commands.SetPermissions(permissions):
            level = rights_of(LaunchSpec().with_permissions(permissions)).level
            return replace(rights, level=level)
        case commands.Set(setting) if setting.kind == "mode":
            return replace(rights, mode=mode_limit(setting.value))
        case commands.Set(setting) if setting.kind == "config":  # Some agents' modes are options.
            return replace(rights, mode="")
        case commands.AnswerAsk(answer=answer) if isinstance(ask, Plan) and answer.accept:
            return replace(rights, mode="")
    return rights


class ConnectionCaller:
    """Finds the session, if any, that the client on a connection acts for.

    Create it as soon as the client has connected: a process that has exited has no ancestry.
    """

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._session_id: str | None = None
        self._on_behalf_of = ""
        self._ancestry: list[Ancestor] = []
        try:
            pid = peer_pid(stream.socket) if isinstance(stream, trio.SocketStream) else 0
        except OSError:
            return
        if pid:
            self._ancestry = ancestry(pid)
        else:  # The client is outside our PID namespace, so no session can have started it.
            self._session_id = ""

    def session_id(self) -> str:
        """The client's session, or `""` for a person. Raises `Refusal` if that is unknown."""
        if self._session_id is None:
            try:
                self._session_id = session_of(self._ancestry)
            except Failure as failure:
                raise forbidden(str(failure)) from None
        return self._session_id or self._on_behalf_of

    def introduction(self) -> bytes:
        """The line that passes this client's session on, if it has one. Raises `Refusal`."""
        session_id = self.session_id()
        return _INTRODUCTION + session_id.encode() + b"\n" if session_id else b""

    def take_introduction(self, line: bytes) -> bool:
        """Adopt `line` if it is an introduction. That only limits a client, so all may."""
        if is_introduction := line.startswith(_INTRODUCTION) and not self._on_behalf_of:
            self._on_behalf_of = line.removeprefix(_INTRODUCTION).decode(errors="replace").strip()
        return is_introduction
