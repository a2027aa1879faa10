"""The types of sub-agent: the built-in ones, and personas written as Markdown."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from craze.agents.native.context.commands import enabled_plugins
from craze.agents.native.prompts import prompt_text
from craze.agents.slash.entries import is_name
from craze.agents.slash.file_scan import FileScan, ReadBytes, nested_name
from craze.agents.slash.frontmatter import MarkdownFile, parse_document
from craze.store.config import ClaudeCompat
from craze.system.files import read_bytes
from craze.system.terminal_text import row_text
from protocol.frozen import frozen
from protocol.text import KIB, truncate_bytes

DEFAULT = "general-purpose"
ROLE_BYTES = 32 * KIB
CHILD_TOOLS = frozenset({"read", "glob", "grep", "edit", "write", "bash", "webfetch"})
_CLAUDE_NAMES = {"ls": "read", "multiedit": "edit"}


@frozen(kw_only=True)
class Persona:
    name: str
    description: str
    role: str
    tools: frozenset[str]
    model: str
    effort: str
    path: str


def find_personas(
    dirs: list[Path],
    home: Path,
    compat: ClaudeCompat,
    problems: list[str],
    read: ReadBytes = read_bytes,
) -> dict[str, Persona]:
    """The personas by lower-case name.

    The project's win, then built-in, the user's and plugins'.
    """
    names = (DEFAULT, "explore", "plan")
    found = [persona_of(parse_document(prompt_text(f"roles/{name}")), name) for name in names]
    if compat.agents:
        project = [
            persona
            for folder in dirs[::-1]
            for persona in _in(
                folder / ".claude/agents",
                FileScan.of_project(dirs[0], folder, home, problems, read),
            )
        ]
        found = [*project, *found, *_in(home / ".claude/agents", FileScan(None, problems))]
        for plugin in enabled_plugins(dirs[-1], home, compat):
            found += _in(plugin.root / "agents", FileScan(plugin.root, problems), f"{plugin.id}:")
    personas: dict[str, Persona] = {}
    for persona in found:
        personas.setdefault(persona.name.lower(), persona)
    return personas


def persona_of(document: MarkdownFile, name: str, path: str = "") -> Persona:
    # craze cannot enforce a rule such as `Bash(make:*)`, so it withholds that tool altogether.
    listed = [item for item in document.items("tools") if "(" not in item]
    granted = _tools(listed) if "tools" in document.fields else CHILD_TOOLS
    denied = _tools(item.partition("(")[0] for item in document.items("disallowedTools"))
    return Persona(
        name=name,
        description=row_text(document.fields.get("description", ""), 400),
        role=truncate_bytes(document.body, ROLE_BYTES),
        tools=granted - denied,
        model=document.fields.get("model", ""),
        effort=document.fields.get("effort", ""),
        path=path,
    )


def persona_named(personas: Mapping[str, Persona], name: str) -> Persona | None:
    """Find a persona. Its folder or plugin may be left off, as commands that call for one do."""
    alike = [each for key, each in personas.items() if key.endswith(f":{name.lower()}")]
    return personas.get(name.lower()) or (alike[0] if len(alike) == 1 else None)


def _in(folder: Path, scan: FileScan, prefix: str = "") -> Iterator[Persona]:
    for path in scan.markdown_files(folder):
        if document := scan.document(path):
            if is_name(name := nested_name(folder, path, document.fields.get("name") or path.stem)):
                yield persona_of(document, prefix + name, str(path))
            else:
                scan.problems.append(f"{path} is not read: its name cannot be typed")


def _tools(items: Iterable[str]) -> frozenset[str]:
    names = {_CLAUDE_NAMES.get(word, word) for item in items for word in item.lower().split()}
    return CHILD_TOOLS if "*" in names else CHILD_TOOLS & names
