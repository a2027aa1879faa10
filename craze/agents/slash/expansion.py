"""Turning `/name arguments` in a prompt into the text of the file that it names."""

import re
import shlex
from collections.abc import Iterator, Sequence
from html import escape

from craze.agents.slash.entries import SlashEntry, read_document
from craze.agents.slash.names import SlashName
from protocol.control.events import Expansion
from protocol.text import KIB, size, truncate_bytes

MOST_EXPANSIONS = 8
EXPANSION_BYTES = 64 * KIB
PROMPT_BYTES = 128 * KIB

_FIRST_ON_A_LINE = re.compile(r"^[ \t]*/(\S+)(?=(.*))", re.MULTILINE)
_ANY_WORD = re.compile(r"(?<!\S)/(\S+)(?=(.{0,32768}))")
_ARGUMENT = re.compile(r"\$ARGUMENTS|\$[1-9][0-9]?(?![0-9])")
_TOKEN = re.compile(rf"{_ARGUMENT.pattern}|\$\{{[A-Z_]+\}}")
_SHELL_CONTEXT = re.compile(r"\A<shell_context>\n.*?^</shell_context>$", re.DOTALL | re.MULTILINE)


def invocations(prompt: str, *, anywhere: bool = False) -> Iterator[tuple[str, str]]:
    """Each `/name` with the rest of its line. The output of `!` commands invokes nothing."""
    typed = _SHELL_CONTEXT.sub("", prompt)
    for match in (_ANY_WORD if anywhere else _FIRST_ON_A_LINE).finditer(typed):
        yield match[1], match[2].strip()


def expand(
    prompt: str, offers: Sequence[SlashName], *, session_id: str = "", anywhere: bool = False
) -> list[Expansion]:
    """The blocks to send after `prompt`, each file at most once, read now.

    A name counts as the first word of a line, or with `anywhere` as any word.
    """
    expansions: dict[SlashEntry, Expansion] = {}
    room = PROMPT_BYTES
    for name, arguments in invocations(prompt, anywhere=anywhere) if offers else ():
        offer = next((offer for offer in offers if offer.answers_to(name)), None)
        if offer is None or offer.entry in expansions:
            continue
        if (document := read_document(offer.entry.path)) is None:
            continue
        text = _block(offer.entry, _filled(document.body, offer.entry, arguments, session_id))
        if (room := room - size(text)) < 0 or len(expansions) == MOST_EXPANSIONS:
            break
        expansions[offer.entry] = Expansion(offer.command, str(offer.entry.path), text)
    return list(expansions.values())


def _filled(body: str, entry: SlashEntry, arguments: str, session_id: str) -> str:
    """One pass, so that an argument which looks like a token stays as typed."""
    root = str(entry.root or entry.path.parent)
    values = {
        "$ARGUMENTS": arguments,
        **{f"${n}": "" for n in range(1, 100)},
        **{f"${n}": word for n, word in enumerate(_words(arguments), 1)},
        "${CLAUDE_PLUGIN_ROOT}": root,
        "${CURSOR_PLUGIN_ROOT}": root,
        "${CLAUDE_SKILL_DIR}": str(entry.path.parent),
        "${CLAUDE_SESSION_ID}": session_id,
    }
    filled = _TOKEN.sub(lambda token: values.get(token[0], token[0]), body[:EXPANSION_BYTES])
    unused = arguments and not _ARGUMENT.search(body)
    return f"{filled}\n\nARGUMENTS: {arguments}" if unused else filled


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:  # An apostrophe, most likely.
        return arguments.split()


def _block(entry: SlashEntry, body: str) -> str:
    opening = f'<{entry.kind} name="{escape(entry.qualified)}" path="{escape(str(entry.path))}">'
    closing = f"</{entry.kind}>"
    room = EXPANSION_BYTES - size(opening) - size(closing) - 2
    return f"{opening}\n{truncate_bytes(body, room)}\n{closing}"
