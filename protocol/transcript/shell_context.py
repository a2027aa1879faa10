"""The block that leads a prompt with the shell commands that the user ran before it."""

import re
from collections.abc import Sequence

from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

_OPENING = '<shell_context>\n<command exit="'
_CLOSING = lazy_pattern(r"\n</shell_context>(?:\n\n?|\Z)")
_MARKER_START = lazy_pattern(r"<(?=\s*(?:/\s*)?(?:shell_context|command|output)\b)", re.IGNORECASE)


@frozen
class ShellRun:
    command: str
    exit_code: int
    output: str


def strip(prompt: str) -> str:
    """`prompt` without its leading block, if it has a whole one."""
    closing = _CLOSING.search(prompt) if prompt.startswith(_OPENING) else None
    return prompt[closing.end() :] if closing else prompt


def prepend(runs: Sequence[ShellRun], prompt: str) -> str:
    """`prompt` behind a block for `runs`. Whatever they hold, `strip` gives `prompt` back."""
    if not runs:
        return prompt
    return f"<shell_context>\n{''.join(map(_written, runs))}</shell_context>\n\n{prompt}"


def _written(run: ShellRun) -> str:
    output = _escaped(run.output)
    if output and not output.endswith("\n"):
        output += "\n"
    command = f'<command exit="{run.exit_code}">{_escaped(run.command)}</command>'
    return f"{command}\n<output>\n{output}</output>\n"


def _escaped(text: str) -> str:
    """Escape the block's own tags, so that output cannot close it and speak as the user."""
    return _MARKER_START.sub("&lt;", text)
