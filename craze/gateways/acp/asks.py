"""Putting a session's asks to the editor, and withdrawing those that end some other way.

Each open ask has a task, and the end of the ask cancels it. Only a choice answers an ask. An editor
that closes a window cancels its requests, and the ask must then still be there for other clients.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import trio

from craze.client.display.markdown_chunks import fenced
from craze.client.session import RemoteSession
from craze.gateways.acp.link import EditorLink
from craze.gateways.acp.updates import shown_diffs, shown_text, tool_kind
from craze.system.ids import uuid7
from craze.system.terminal_text import row_text, strip_controls
from protocol.acp.calls import dig, dig_list, dig_text
from protocol.acp.editor import FormRequest, OfferedAnswer, PermissionRequest, ShownCall
from protocol.acp.requests import Elicitation, RequestPermission
from protocol.control.asks import (
    Answer,
    Ask,
    AskEnd,
    Permission,
    Plan,
    Question,
    QuestionItem,
    rejection,
    summary_of,
)
from protocol.control.commands import AnswerAsk
from protocol.control.errors import Refusal
from protocol.control.queries import GetAsk
from protocol.control.snapshot import OpenAsk
from protocol.control.tools import RUNNING_STATUSES, Tool
from protocol.errors import ExpectedError

_KINDS = ("allow_once", "allow_always", "reject_once", "reject_always")
_ACCEPT = OfferedAnswer("accept", "Accept the plan", "allow_once")
_REJECT = OfferedAnswer("reject", "Reject", "reject_once")
_SKIP = OfferedAnswer("skip", "Skip", "reject_once")
_RECENT_ENTRIES = 64


class AskRelay:
    """`elsewhere` is the command that shows the session in a terminal."""

    def __init__(
        self, editor: EditorLink, remote: RemoteSession, tasks: trio.Nursery, elsewhere: str
    ) -> None:
        self._editor, self._remote, self._tasks, self._elsewhere = editor, remote, tasks, elsewhere
        self._open: dict[str, tuple[Ask, trio.CancelScope]] = {}
        self._tools_asked_about: set[str] = set()

    def catch_up(self) -> None:
        """Make the editor's requests match the asks that are open now."""
        asks = self._remote.mirror.model.asks
        for ask_id in self._open.keys() - asks.keys():
            self._open.pop(ask_id)[1].cancel()
        for opened in asks.values():
            if opened.id not in self._open and not opened.body.ask.auto:
                self._open[opened.id] = opened.body.ask, (scope := trio.CancelScope())
                self._tasks.start_soon(self._relay, opened, scope)

    def ask_again(self) -> None:
        """Repeat the requests, for an editor that has loaded the session afresh."""
        for _, scope in self._open.values():
            scope.cancel()
        self._open.clear()
        self.catch_up()

    def on_end(self, end: AskEnd, *, is_own: bool) -> None:
        if end.id in self._open and end.by == "client" and not is_own:
            subject = row_text(summary_of(self._open[end.id][0]))
            verdict = f" → {end.label}" if end.label else ""
            self._editor.say(f"answered elsewhere: {subject}{verdict}")
        self.catch_up()

    async def _relay(self, opened: OpenAsk, scope: trio.CancelScope) -> None:
        with scope, suppress(ExpectedError):  # The session's actor reports a lost host.
            ask = opened.body.ask
            if opened.truncated:  # Nobody should allow a command whose end they cannot see.
                ask = (await self._remote.call(GetAsk(opened.id))).ask.body.ask
            while answer := await self._answer_to(ask):
                try:
                    await self._remote.call(AnswerAsk(opened.id, answer))
                    return
                except Refusal as refusal:
                    if refusal.reason != "bad_answer":
                        raise
                    self._editor.say(str(refusal))
                    if not answer.has_words:  # Only what was typed can be typed better.
                        break
            self._editor.say(f"the session still waits for an answer: `{self._elsewhere}`")

    async def _answer_to(self, ask: Ask) -> Answer | None:
        if isinstance(ask, Permission):
            return await self._permission(ask)
        if isinstance(ask, Plan):
            text = shown_text(ask.plan or ask.overview)
            call = ShownCall("", title=ask.name or "Plan", kind="switch_mode", content=(text,))
            if (chosen := await self._choose(call, (_ACCEPT, _REJECT))) is None:
                return None
            return Answer(accept=True) if chosen == _ACCEPT else rejection(ask)
        return await (self._form(ask) if self._editor.has_forms else self._one_by_one(ask))

    async def _permission(self, ask: Permission) -> Answer | None:
        tool = self._tool_of(ask) or Tool(kind="execute" if ask.command else "")
        command = [shown_text(fenced(ask.command))] if ask.command else []
        call = ShownCall(
            tool.id,
            title=ask.tool or "tool",
            kind=tool_kind(tool),
            content=(*command, *shown_diffs(ask.diffs, self._remote.mirror.info.workspace)),
            raw_input={"command": ask.command} if ask.command else None,
        )
        options = [
            OfferedAnswer(
                each.option_id, each.name, each.kind if each.kind in _KINDS else "allow_once"
            )
            for each in ask.options_in_order()
        ]
        self._tools_asked_about.add(tool.id)
        try:
            chosen = await self._choose(call, options)
        except trio.Cancelled:
            if tool.id:  # An editor that ignores a withdrawal drops its buttons at a new status.
                now = self._remote.mirror.model.main.tool(tool.id)
                if now and now.status in RUNNING_STATUSES:
                    self._editor.send(ShownCall(tool.id, "tool_call_update", status="in_progress"))
            raise
        finally:
            self._tools_asked_about.discard(tool.id)
        return Answer(chosen.option_id) if chosen else None

    def _tool_of(self, ask: Permission) -> Tool | None:
        """The running call that the ask is about. An ask names it only by its title."""
        for entry in self._remote.mirror.model.main.entries[-_RECENT_ENTRIES:]:
            tool = entry.tool
            is_free = tool and tool.id not in self._tools_asked_about
            if tool and is_free and tool.title == ask.tool and tool.status in RUNNING_STATUSES:
                return tool
        return None

    async def _one_by_one(self, ask: Question) -> Answer | None:
        """Ask each question as a permission request, for an editor that has no forms."""
        picks: dict[str, tuple[str, ...] | None] = {}
        for item in ask.questions:
            options = [
                OfferedAnswer(str(number), option.label, "allow_once")
                for number, option in enumerate(item.options)
            ]
            lines = [f"- {o.label}: {o.description}" for o in item.options if o.description]
            if item.allow_multiple or not options:
                lines.append(f"\nTo type an answer or pick several, run `{self._elsewhere}`.")
            text = shown_text("\n".join((item.prompt, *lines)))
            call = ShownCall("", title=item.prompt or "Question", kind="other", content=(text,))
            if (chosen := await self._choose(call, (*options, _SKIP))) is None:
                return None
            if chosen == _SKIP:
                return rejection(ask)
            picks[item.id] = (item.options[int(chosen.option_id)].id,)
        return Answer(answers=picks) if picks else rejection(ask)

    async def _choose(
        self, call: ShownCall, options: Sequence[OfferedAnswer]
    ) -> OfferedAnswer | None:
        """Request a choice. A call with no id gets a row of its own for as long as that takes."""
        has_own_row, chosen = not call.tool_call_id, None
        call = replace(call, title=strip_controls(call.title))
        if has_own_row:
            call = replace(call, tool_call_id=f"ask-{uuid7()}")
            self._editor.send(replace(call, session_update="tool_call", status="pending"))
        status = "completed"
        try:
            request = PermissionRequest(self._editor.session_id, call, tuple(options))
            outcome = dig(await self._editor.request(RequestPermission.METHOD, request), "outcome")
            if dig_text(outcome, "outcome") == "selected":
                picked = dig_text(outcome, "optionId")
                chosen = next((each for each in options if each.option_id == picked), None)
            if chosen is None or chosen.kind.startswith("reject"):
                status = "failed"
            return chosen
        finally:
            if has_own_row:
                self._editor.send(ShownCall(call.tool_call_id, "tool_call_update", status=status))

    async def _form(self, ask: Question) -> Answer | None:
        takes_text = self._remote.mirror.info.capabilities.answer_text
        fields = {
            name: field
            for number, item in enumerate(ask.questions)
            for name, field in _fields(number, item, takes_text=takes_text)
        }
        schema = {"type": "object", "properties": fields}
        request = FormRequest(self._editor.session_id, ask.title or summary_of(ask), schema)
        reply = await self._editor.request(Elicitation.METHOD, request)
        match dig_text(reply, "action"):
            case "accept":
                return _form_answer(ask, dig(reply, "content"))
            case "decline":
                return rejection(ask)
        return None


def _fields(number: int, item: QuestionItem, *, takes_text: bool) -> Iterator[tuple[str, object]]:
    choices = [{"const": option.id, "title": option.label} for option in item.options]
    if choices and item.allow_multiple:
        yield f"pick{number}", {"type": "array", "title": item.prompt, "items": {"anyOf": choices}}
    elif choices:
        yield f"pick{number}", {"type": "string", "title": item.prompt, "oneOf": choices}
    if takes_text:
        title = "Or in your own words" if choices else item.prompt
        yield f"text{number}", {"type": "string", "title": title}


def _form_answer(ask: Question, content: object) -> Answer:
    picks: dict[str, tuple[str, ...] | None] = {}
    texts: dict[str, str] = {}
    for number, item in enumerate(ask.questions):
        values = dig_list(content, f"pick{number}") or [dig(content, f"pick{number}")]
        if picked := tuple(option.id for option in item.options if option.id in values):
            picks[item.id] = picked
        if text := dig_text(content, f"text{number}").strip():
            texts[item.id] = text
    return Answer(answers=picks or None, texts=texts or None) if picks or texts else rejection(ask)
