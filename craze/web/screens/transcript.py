"""`TranscriptWindow`: the end of a transcript as parts, rendered again only where it changed.

The window begins at an entry that the page remembers, so a page that resumes gets all that came
after it, and loses nothing that it had. A folded entry's body is sent only once it is opened.
"""

from collections.abc import Sequence
from functools import partial

from markupsafe import Markup

from craze.client.display.tools import (
    command_of,
    content_of,
    label_of_tool,
    shown_status,
    subject_of,
)
from craze.client.fork_prompt import split_briefing
from craze.system.units import elapsed, instant
from craze.web.rendering import macros, markdown_pieces
from craze.web.screen import PageAddress, Parts, session_url
from protocol.control.snapshot import Entry
from protocol.control.tools import Tool
from protocol.times import Time
from protocol.transcript.model import SessionModel
from protocol.transcript.transcript import Transcript

PAGE = 40
"""How many entries are shown at first, and added by each "Show earlier"."""
_PAGE_CHARS = 24_000
_MARK = Markup('<div data-at="{}"></div>')


class TranscriptWindow:
    def __init__(self, address: PageAddress, memory: dict[str, str]) -> None:
        self._memory = memory
        self._url_with = partial(session_url, address.session_id, address.machine)
        self._key = self._at = self._found_id = ""
        self._rendered: dict[str, tuple[object, Markup, Parts]] = {}
        self.transcript: Transcript = SessionModel().main

    def look_at(self, model: SessionModel, agent_id: str, at: Time = "") -> None:
        """Choose the transcript: a sub-agent's, or with `""` the session's own.

        The window then reaches back to the time `at`. Unlike an entry's id, that outlasts a load.
        """
        looked_at = self.transcript, self._at
        self.transcript = model.subs.get(agent_id, model.main)
        self._key = f"{model.incarnation}/{agent_id}"
        self._at = at
        if looked_at != (self.transcript, at):
            self._find_entry_at_time()

    @property
    def lacks_entries(self) -> bool:
        """Whether the snapshot left out entries that the page has, or all that there are."""
        first, entries = self._memory.get(f"first/{self._key}"), self.transcript.entries
        is_missing = _index_of(first, entries) is None if first else not entries
        may_be_earlier = bool(self._at) and not self._found_id
        return self.transcript.windowed and (is_missing or may_be_earlier)

    @property
    def start(self) -> int:
        entries = self.transcript.entries
        if first := self._memory.get(f"first/{self._key}"):
            return _index_of(first, entries) or 0  # If it is gone, retention dropped it.
        return self._begin_at(_page_before(len(entries), entries))

    def show_earlier(self) -> None:
        self._begin_at(_page_before(self.start, self.transcript.entries))

    def toggle(self, entry_id: str) -> None:
        if self._memory.pop(f"open/{self._key}/{entry_id}", None) is None:
            self._memory[f"open/{self._key}/{entry_id}"] = "yes"

    def render(self, parts: Parts, model: SessionModel, workspace: str) -> Markup:
        """Entries go in groups, so that a new one sends only the last group's names again."""
        earlier, self._rendered, slots = self._rendered, {}, []
        for entry in self.transcript.entries[self.start :]:
            is_open = f"open/{self._key}/{entry.id}" in self._memory
            agent_id = _subagent_of(entry, model)
            is_asked = bool(entry.plan and entry.plan.id in model.asks)
            inputs = entry, is_open, agent_id, is_asked
            if (rendered := earlier.get(entry.id)) is None or rendered[0] != inputs:
                own = Parts()
                agent_url = agent_id and self._url_with(agent=agent_id)
                html = "" if is_asked else _entry(entry, own, workspace, agent_url, is_open)
                rendered = inputs, own.add(f"entry/{entry.id}", html), own
            self._rendered[entry.id] = rendered
            parts.update(rendered[2])
            mark = _MARK.format(self._at) if entry.id == self._found_id else Markup()
            slots.append(mark + rendered[1])
        starts = range(0, len(slots), PAGE)
        groups = (parts.add(f"entries/{at}", "".join(slots[at : at + PAGE])) for at in starts)
        return Markup().join(groups)

    def _find_entry_at_time(self) -> None:
        entries, wanted = self.transcript.entries, instant(self._at) if self._at else 0
        later = (n for n, entry in enumerate(entries) if instant(entry.at) >= wanted)
        index = next(later, None) if wanted else None
        if index == 0 and self.transcript.windowed:  # One that was left out may be the one.
            index = None
        self._found_id = "" if index is None else entries[index].id
        if index is not None:
            self._begin_at(min(self.start, max(index - 1, 0)))

    def _begin_at(self, index: int) -> int:
        if entries := self.transcript.entries:
            self._memory[f"first/{self._key}"] = entries[index].id
        return index


def _index_of(entry_id: str, entries: Sequence[Entry]) -> int | None:
    return next((at for at in reversed(range(len(entries))) if entries[at].id == entry_id), None)


def _page_before(end: int, entries: Sequence[Entry]) -> int:
    """Where the page that ends at `end` begins. Long replies make it a short one."""
    start, room = end, _PAGE_CHARS
    while start > max(end - PAGE, 0) and room > 0:
        start -= 1
        room -= len(entries[start].text)
    return start


def _subagent_of(entry: Entry, model: SessionModel) -> str:
    """The sub-agent that a tool call runs, if it has a transcript to show."""
    if not (entry.tool and entry.tool.task):
        return ""
    runs = (row.info for row in model.agents.values() if row.info.tool_call_id == entry.tool.id)
    return next((info.id for info in runs if info.transcript), "")


def _entry(entry: Entry, parts: Parts, workspace: str, agent_url: str, is_open: bool) -> str:
    draw = macros("transcript.html")
    if entry.tool:
        html = draw.tool(entry.id, is_open, agent_url, **_tool_facts(entry.tool, workspace))
    elif entry.plan:
        html = draw.plan(entry.plan)
    elif entry.kind == "assistant":
        pieces = enumerate(markdown_pieces(entry.text))
        html = draw.reply([parts.add(f"text/{entry.id}/{n}", piece) for n, piece in pieces])
    elif entry.kind == "thought":
        seconds = instant(entry.end) - instant(entry.at) if entry.end and entry.at else 0
        label = f"Thought for {elapsed(seconds)}" if seconds >= 1 else "Thought"
        html = draw.thought(entry, "Thinking…" if entry.open else label, is_open)
    elif entry.kind == "user":
        html = draw.prompt(entry, *split_briefing(entry.text), is_open)
    else:
        html = draw.note(entry)
    return str(html)


def _tool_facts(tool: Tool, workspace: str) -> dict[str, object]:
    label, status = label_of_tool(tool), shown_status(tool)
    subject = subject_of(tool, [path.removeprefix(f"{workspace}/") for path in tool.locations])
    if tool.task:
        label, subject = "agent", tool.task.description or tool.title
        status = "in_progress" if tool.task.status == "running" else tool.task.status or status
    elif tool.kind == "execute":
        label, subject = "run", command_of(tool)
    stdout, stderr = (tool.output.stdout, tool.output.stderr) if tool.output else ("", "")
    diffs = () if tool.status == "failed" else tool.diffs
    return {
        "workspace": workspace,
        "label": label,
        "subject": subject,
        "status": status,
        "exit_code": tool.output.exit_code if tool.output else None,
        "diffs": diffs,
        "output": stdout or ("" if stderr or diffs else content_of(tool)),
        "errors": stderr,
        "is_cut": bool(tool.output and tool.output.truncated),
    }
