"""Drawing a tool call or a `!` command in the transcript."""

from collections.abc import Sequence
from dataclasses import replace

from craze.client.display.tools import (
    command_of,
    content_of,
    label_of_tool,
    shown_status,
    subject_of,
)
from craze.system.terminal_text import row_text, text_lines
from craze.system.units import counted, duration
from craze.tui.state.local_log import Detail
from craze.tui.text.diffs import diff_lines, tally
from craze.tui.text.spans import (
    ACCENT,
    DIM,
    ERR,
    FAINT,
    OK,
    PLAIN,
    ClickTarget,
    Line,
    Style,
    TextSpan,
    clip,
    width_of,
)
from craze.tui.text.wrap import hanging, with_prefix, wrap_text
from protocol.control.tools import RUNNING_STATUSES, Output, Task, Tool
from protocol.frozen import frozen

GLYPHS = {
    "pending": DIM("◌"),
    "in_progress": ACCENT("⟳"),
    "completed": OK("✓"),
    "failed": ERR("✗"),
    "cancelled": DIM("–"),
}
_FOLDED_DIFF_LINES = 6
_EXPANDED_LINES = 20
_RAIL = FAINT("  │ ")
_INDENT = PLAIN("  ")


@frozen
class ToolRowStyle:
    """Everything that decides how an entry is drawn, apart from the entry itself."""

    width: int
    detail: Detail = "folded"
    fold: ClickTarget | None = None
    """The target that folds or unfolds the entry when it is clicked."""
    expand_key: str = "⌃o"
    names: tuple[str, ...] = ()
    """The short names of the entry's files."""


def tool_lines(tool: Tool, row_style: ToolRowStyle) -> list[Line]:
    if tool.task:
        return _agent(tool, tool.task, row_style)
    if tool.kind == "execute":
        return _command(tool, row_style)
    label, subject = label_of_tool(tool), subject_of(tool, row_style.names)
    if tool.diffs and tool.status != "failed":
        return [
            _header(tool, label, subject, tally(tool.diffs), row_style),
            *_diffs(tool, row_style),
        ]
    header, output = _header(tool, label, subject, (), row_style), content_of(tool)
    if row_style.detail != "folded":
        return [header, *_output(output, DIM, row_style)]
    return [header, *_first_line(output if tool.status == "failed" else "", ERR, row_style)]


def shell_lines(tool: Tool, row_style: ToolRowStyle) -> list[Line]:
    """Draw a `!` command. `tool.title` says how it failed, if it did."""
    command = hanging(
        (Style("purple", bold=True)("! ", row_style.fold),), _wrapped(tool.raw_input, row_style)
    )
    ending = DIM("running…") if tool.status in RUNNING_STATUSES else ERR(tool.title)
    whole = ToolRowStyle(
        row_style.width, "folded" if row_style.detail == "folded" else "whole", row_style.fold
    )
    output = _output(tool.content_text, DIM, whole, from_end=True)
    return [*command, *output, *([(_INDENT, ending)] if ending.text else [])]


def _header(tool: Tool, label: str, subject: str, suffix: Line, row_style: ToolRowStyle) -> Line:
    glyph = GLYPHS.get(tool.status, GLYPHS["pending"])._replace(target=row_style.fold)
    return _titled(glyph, label, subject, suffix, row_style)


def _titled(
    glyph: TextSpan, label: str, subject: str, suffix: Line, row_style: ToolRowStyle
) -> Line:
    first = row_text(subject, 400) + (" …" if "\n" in subject.strip() else "")
    end = (PLAIN("  "), *suffix) if suffix else ()
    start = (glyph, ACCENT(f" {label}", row_style.fold), PLAIN(f"  {first}"))
    return clip((*clip(start, max(row_style.width - width_of(end), 16)), *end), row_style.width)


def _command(tool: Tool, row_style: ToolRowStyle) -> list[Line]:
    output, command = tool.output or Output(), command_of(tool)
    stdout = output.stdout or ("" if output.stderr else content_of(tool))
    failed = bool(output.exit_code) or tool.status == "failed"
    suffix = (ERR(f"exit {output.exit_code}"),) if output.exit_code else ()
    shown = replace(tool, status=shown_status(tool))
    header = _header(shown, "bash", command, suffix, row_style)
    if row_style.detail == "folded":
        streams = [output.stdout_head or stdout, output.stderr_head or output.stderr]
        first = next(filter(str.strip, reversed(streams) if failed else streams), "")
        return [header, *_first_line(first, ERR if failed else DIM, row_style)]
    whole = _wrapped(command, row_style) if header[2].text.endswith("…") else []
    return [
        header,
        *with_prefix(_INDENT, whole),
        *_output(stdout, DIM, row_style, from_end=True),
        *_output(output.stderr, ERR, row_style, from_end=True),
    ]


def _agent(tool: Tool, task: Task, row_style: ToolRowStyle) -> list[Line]:
    status = task.status or tool.status
    if status == "running" or status in RUNNING_STATUSES:
        glyph, facts = ACCENT("●"), ["running"]
    else:
        glyph = GLYPHS.get(status, GLYPHS["completed"])
        facts = [
            duration(task.duration_ms / 1000, precise=True) if task.duration_ms else "",
            task.model,
        ]
    suffix = " · ".join(filter(None, facts))
    subject = task.description or tool.title
    header = _titled(glyph, "agent", subject, (DIM(suffix),) if suffix else (), row_style)
    return [
        header,
        *(_output(content_of(tool), DIM, row_style) if row_style.detail != "folded" else ()),
    ]


def _diffs(tool: Tool, row_style: ToolRowStyle) -> list[Line]:
    lines: list[Line] = []
    limit = _FOLDED_DIFF_LINES if row_style.detail == "folded" else None
    for diff in tool.diffs:
        if len(tool.diffs) > 1:
            lines.append(clip((DIM(diff.path),), row_style.width - 2))
        shown, rest = diff_lines(diff, row_style.width - 2, limit)
        lines += [*shown, _more(rest, row_style)] if rest else shown
    return with_prefix(_INDENT, lines)


def _output(
    text: str, style: Style, row_style: ToolRowStyle, *, from_end: bool = False
) -> list[Line]:
    if not text.strip():
        return []
    lines = text_lines(text.strip("\n"))
    if row_style.detail == "whole":
        return with_prefix(_RAIL, wrap_text("\n".join(lines), style, row_style.width - 4))
    kept = lines[-_EXPANDED_LINES:] if from_end else lines[:_EXPANDED_LINES]
    rows = with_prefix(_RAIL, [clip((style(line),), row_style.width - 4) for line in kept])
    if hidden := len(lines) - len(kept):
        rest = counted(hidden, "earlier line" if from_end else "more line")
        rows.insert(0 if from_end else len(rows), (_RAIL, *_more(rest, row_style)))
    return rows


def _first_line(text: str, style: Style, row_style: ToolRowStyle) -> Sequence[Line]:
    if not (first := row_text(text, 400)):
        return ()
    more = text.strip().count("\n")
    hint = (FAINT("  …", row_style.fold),) if more else ()
    return [(_RAIL, *clip((style(first),), row_style.width - 4 - width_of(hint)), *hint)]


def _more(what: str, row_style: ToolRowStyle) -> Line:
    hint = (
        f" · {row_style.expand_key} expand"
        if row_style.detail == "folded" and row_style.expand_key
        else ""
    )
    return (DIM(f"… {what}{hint}", row_style.fold),)


def _wrapped(command: str, row_style: ToolRowStyle) -> list[Line]:
    return wrap_text(command, Style("bright"), row_style.width - 2)
