"""The names that commands and skills go by, and turning `/name arguments` into the file's text."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from craze.agents.slash.catalog import BUILTIN_NAMES, TERMINAL_COMMANDS
from craze.agents.slash.entries import SlashEntry
from craze.agents.slash.file_scan import FileScan, ReadBytes
from craze.system.files import read_bytes
from protocol.control.events import Expansion
from protocol.control.settings import PluginCommand, PluginsSection
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern
from protocol.text import KIB, size, truncate_bytes


@frozen
class SlashName:
    entry: SlashEntry
    is_unique: bool
    """No other command has the entry's bare name, so a prompt may use that."""

    @property
    def display(self) -> str:
        """The bare name, or `plugin:name` where that is shared or the TUI would take it."""
        hidden = any(row.name == self.entry.name.lower() for row in TERMINAL_COMMANDS)
        return self.entry.name if self.is_unique and not hidden else self.entry.qualified

    @property
    def command(self) -> PluginCommand:
        entry = self.entry
        return PluginCommand(
            entry.plugin, entry.name, self.display, entry.qualified, entry.description, entry.kind
        )

    def answers_to(self, name: str) -> bool:
        is_bare = self.is_unique and name.lower() == self.entry.name.lower()
        return is_bare or name.lower() == self.entry.qualified.lower()


def assign_names(
    entries: Iterable[SlashEntry], taken: Iterable[str] | None = ()
) -> list[SlashName]:
    """Name the entries that a user can invoke. The first entry of each `plugin:name` wins.

    `taken` holds the agent's own commands. While those are unknown (`None`), no bare name is used.
    """
    first: dict[str, SlashEntry] = {}
    for entry in entries:
        first.setdefault(entry.qualified.lower(), entry)
    invocable = [entry for entry in first.values() if entry.user_invocable]
    claims = Counter(
        name.lower() for name in (*BUILTIN_NAMES, *(taken or ()), *(e.name for e in invocable))
    )
    return [SlashName(e, taken is not None and claims[e.name.lower()] == 1) for e in invocable]


def plugins_section(slash_names: Sequence[SlashName]) -> PluginsSection:
    return PluginsSection(tuple(slash_name.command for slash_name in slash_names))


MOST_EXPANSIONS = 8
EXPANSION_BYTES = 64 * KIB
PROMPT_BYTES = 128 * KIB

_FIRST_ON_A_LINE = lazy_pattern(r"^[ \t]*/(\S+)(?=(.*))", re.MULTILINE)
_ANY_WORD = lazy_pattern(r"(?<!\S)/(\S+)(?=(.{0,32768}))")
_ARGUMENT = lazy_pattern(r"\$ARGUMENTS|\$[1-9][0-9]?(?![0-9])")
_TOKEN = lazy_pattern(rf"{_ARGUMENT.pattern}|\$\{{[A-Z_]+\}}")
_SHELL_CONTEXT = lazy_pattern(r"\A<shell_context>\n.*?^</shell_context>$", re.DOTALL | re.MULTILINE)


def invocations(prompt: str, *, anywhere: bool = False) -> Iterator[tuple[str, str]]:
    """Yield each `/name` with the rest of its line, except in the output of `!` commands."""
    typed = _SHELL_CONTEXT.sub("", prompt)
    for match in (_ANY_WORD if anywhere else _FIRST_ON_A_LINE).finditer(typed):
        yield match[1], match[2].strip()


def expand(
    prompt: str,
    slash_names: Sequence[SlashName],
    *,
    session_id: str = "",
    anywhere: bool = False,
    read: ReadBytes = read_bytes,
) -> list[Expansion]:
    """The blocks to send after `prompt`, each file at most once, read now.

    A name counts as the first word of a line, or with `anywhere` as any word.
    """
    expansions: dict[SlashEntry, Expansion] = {}
    room = PROMPT_BYTES
    for name, arguments in invocations(prompt, anywhere=anywhere) if slash_names else ():
        slash_name = next(
            (slash_name for slash_name in slash_names if slash_name.answers_to(name)), None
        )
        if slash_name is None or slash_name.entry in expansions:
            continue
        scan = FileScan(slash_name.entry.inside, read=read)
        if (document := scan.document(slash_name.entry.path)) is None:
            continue
        text = entry_text(slash_name.entry, document.body, arguments, session_id)
        if (room := room - size(text)) < 0 or len(expansions) == MOST_EXPANSIONS:
            break
        expansions[slash_name.entry] = Expansion(
            slash_name.command, str(slash_name.entry.path), text
        )
    return list(expansions.values())


def entry_text(entry: SlashEntry, body: str, arguments: str, session_id: str) -> str:
    """A command or skill as the model gets it: filled in, and in a block that names its file."""
    return _block(entry, _filled(body, entry, arguments, session_id))


def _filled(body: str, entry: SlashEntry, arguments: str, session_id: str) -> str:
    """Substitute arguments and variables in one pass, so an argument like `$1` stays as typed."""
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
    from html import escape  # It loads a table of all entities, which a plain prompt never needs.

    opening = f'<{entry.kind} name="{escape(entry.qualified)}" path="{escape(str(entry.path))}">'
    closing = f"</{entry.kind}>"
    room = EXPANSION_BYTES - size(opening) - size(closing) - 2
    return f"{opening}\n{truncate_bytes(body, room)}\n{closing}"
