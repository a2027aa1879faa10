"""Fitting a replacement to the text that was found, when the model's copy of it was not exact."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from craze.agents.native.tools.tool import ToolError

_DIFFERS = (
    "oldString differs from the file in its {}, so the edit would damage that. "
    "Read the file and copy the text exactly."
)


def fitted(found: str, old: str, new: str) -> str:
    """What replaces `found`, which the model took for `old`. Raises `ToolError` if it is unclear.

    A line that the model did not change stays as the file has it. Others get its indentation.
    """
    if found == old:
        return new
    present, before, after = (each.split("\n") for each in (found, old, new))
    if len(present) != len(before):
        _check_copy(present, before, after)
        known = set(map(_indent, present))
        if _indent(present[0]) != _indent(before[0]) or not _indents(after) <= known:
            raise ToolError(_DIFFERS.format("line breaks"))
        return new
    indents, lines = _indents_in_file(present, before), list[str]()
    for change, start, end, new_start, new_end in SequenceMatcher(a=before, b=after).get_opcodes():
        if change == "equal":
            lines += present[start:end]
        else:
            _check_copy(present[start:end], before[start:end], after[new_start:new_end])
            lines += (_indented(line, indents) for line in after[new_start:new_end])
    return "\n".join(lines)


def _check_copy(present: Sequence[str], before: Sequence[str], after: Sequence[str]) -> None:
    """A model that miscopied tabs or escapes in the old lines has done so in the new ones too."""

    def count(character: str, lines: Sequence[str]) -> int:
        return sum(line.strip().count(character) for line in lines)

    if after and count("\t", present) > count("\t", before) and not count("\t", after):
        raise ToolError(_DIFFERS.format("tabs"))
    if count("\\", before) > count("\\", present) and count("\\", after):
        raise ToolError(_DIFFERS.format("backslashes"))


def _indents_in_file(present: Sequence[str], before: Sequence[str]) -> Mapping[str, str] | None:
    """The file's indentation for each that the model used, or None if it copied all exactly."""
    pairs = {(_indent(b), _indent(p)) for b, p in zip(before, present, strict=True) if p.strip()}
    if all(copied == actual for copied, actual in pairs):
        return None
    if len(indents := dict(pairs)) < len(pairs):
        raise ToolError(_DIFFERS.format("indentation"))
    if not any("\t" in copied for copied in indents):  # Then a tab in the new text is the file's.
        indents |= {actual: actual for _, actual in pairs if "\t" in actual}
    return indents


def _indented(line: str, indents: Mapping[str, str] | None) -> str:
    if indents is None or not line.strip():
        return line
    if (indent := _indent(line)) not in indents:
        raise ToolError(_DIFFERS.format("indentation"))
    return indents[indent] + line[len(indent) :]


def _indents(lines: Sequence[str]) -> set[str]:
    return {_indent(line) for line in lines if line.strip()}


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
