"""Cutting a tool call's title, input, output and diffs down to what an event may hold."""

import shlex
from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import islice

from protocol import json_text
from protocol.control.tools import MOST_LOCATIONS, Diff, Output
from protocol.text import KIB, size, truncate_bytes, truncate_start

TITLE_BYTES = 4 * KIB
RAW_INPUT_BYTES = 512
CONTENT_TEXT_BYTES = 2 * KIB
OUTPUT_TAIL_BYTES = 8 * KIB
OUTPUT_HEAD_BYTES = 512
DIFF_SIDE_BYTES = 64 * KIB
TASK_PROMPT_BYTES = 4 * KIB
MOST_DIFFS = 8
_CONTEXT_LINES = 3
_MOST_MATCHED_PAIRS = 250_000


def capped_title(title: str) -> str:
    return truncate_bytes(title, TITLE_BYTES)


def capped_content(text: str) -> str:
    return truncate_start(text, CONTENT_TEXT_BYTES)


def capped_prompt(prompt: str) -> str:
    return truncate_bytes(prompt, TASK_PROMPT_BYTES)


def capped_locations(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(capped_title(path) for path in islice(paths, MOST_LOCATIONS))


def command_of(raw_input: object) -> str:
    """The command line in a tool's input, uncut, or nothing."""
    command = raw_input.get("command") if isinstance(raw_input, dict) else None
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        return shlex.join(command)
    return command if isinstance(command, str) else ""


def capped_input(raw_input: object) -> str:
    """The input's `command`, `args` or `prompt` if that is text, and else its JSON."""
    if raw_input is None or raw_input == {}:
        return ""
    members = raw_input if isinstance(raw_input, dict) else {"args": raw_input}
    texts = (command_of(members), members.get("args"), members.get("prompt"))
    text = next((text for text in texts if text and isinstance(text, str)), "")
    return truncate_bytes(text or json_text.dumps(raw_input).decode(), RAW_INPUT_BYTES)


def capped_output(
    *, exit_code: int | None = None, stdout: str = "", stderr: str = "", content: str = ""
) -> Output:
    return Output(
        exit_code=exit_code,
        stdout=truncate_start(stdout, OUTPUT_TAIL_BYTES),
        stderr=truncate_start(stderr, OUTPUT_TAIL_BYTES),
        content=truncate_start(content, OUTPUT_TAIL_BYTES),
        stdout_head=truncate_bytes(stdout, OUTPUT_HEAD_BYTES),
        stderr_head=truncate_bytes(stderr, OUTPUT_HEAD_BYTES),
        truncated=max(size(stdout), size(stderr), size(content)) > OUTPUT_TAIL_BYTES,
    )


def with_more_stdout(output: Output, more: str) -> Output:
    """`output` after its command has printed `more`. The head stays that of the whole stream."""
    stdout = output.stdout + more
    head_is_final = size(output.stdout) > OUTPUT_HEAD_BYTES
    return Output(
        exit_code=output.exit_code,
        stdout=truncate_start(stdout, OUTPUT_TAIL_BYTES),
        stderr=output.stderr,
        content=output.content,
        stdout_head=output.stdout_head
        if head_is_final
        else truncate_bytes(stdout, OUTPUT_HEAD_BYTES),
        stderr_head=output.stderr_head,
        truncated=output.truncated or size(stdout) > OUTPUT_TAIL_BYTES,
    )


def capped_diff(
    path: str, old_text: str, new_text: str, old_line: int = 0, new_line: int = 0
) -> Diff:
    """Build a diff whose sides are cut to size, but whose line counts are those of the whole.

    Sides that are too large first lose the lines that they share, so the change itself is kept.
    """
    added, removed = count_changes(old_text, new_text)
    if max(size(old_text), size(new_text)) > DIFF_SIDE_BYTES:
        old, new = old_text.split("\n"), new_text.split("\n")
        start = max(_shared_start(old, new) - _CONTEXT_LINES, 0)
        end = max(_shared_start(old[start:][::-1], new[start:][::-1]) - _CONTEXT_LINES, 0)
        old_text, new_text = ("\n".join(each[start : len(each) - end]) for each in (old, new))
        old_line, new_line = old_line and old_line + start, new_line and new_line + start
    return Diff(
        path=capped_title(path),
        old_text=truncate_bytes(old_text, DIFF_SIDE_BYTES),
        new_text=truncate_bytes(new_text, DIFF_SIDE_BYTES),
        added=added,
        removed=removed,
        truncated=max(size(old_text), size(new_text)) > DIFF_SIDE_BYTES,
        old_line=old_line,
        new_line=new_line,
    )


def count_changes(old_text: str, new_text: str) -> tuple[int, int]:
    """How many lines were added, and how many removed."""
    old, new = _lines(old_text), _lines(new_text)
    start = _shared_start(old, new)
    old, new = old[start:][::-1], new[start:][::-1]
    end = _shared_start(old, new)
    old, new = old[end:], new[end:]
    kept = _lines_kept(old, new) if old and new else 0
    return len(new) - kept, len(old) - kept


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _lines_kept(old: list[str], new: list[str]) -> int:
    """Count the unchanged lines. Matching is quadratic, so in a huge change a moved line counts."""
    if len(old) * len(new) > _MOST_MATCHED_PAIRS:
        return (Counter(old) & Counter(new)).total()
    return sum(block.size for block in SequenceMatcher(None, old, new).get_matching_blocks())
