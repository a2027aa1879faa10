"""The `key: value` block at the top of a command, skill or persona file.

It looks like YAML, but people write `argument-hint: [a] [b]` and `description: Do: this`, which
the tools that they write for accept and a YAML parser refuses. So values are read as text.
"""

import re
from collections.abc import Mapping

from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

_BLOCK = lazy_pattern(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_KEY = lazy_pattern(r"([A-Za-z_][\w-]*)[ \t]*:(.*)")
_BLOCK_MARK = lazy_pattern(r"[|>][+-]?")


@frozen
class MarkdownFile:
    fields: Mapping[str, str]
    """The frontmatter's values, each as one line. A block list is joined with `, `."""
    body: str

    def flag(self, key: str, default: bool) -> bool:
        said = self.fields.get(key, "").lower()
        return {"true": True, "yes": True, "false": False, "no": False}.get(said, default)

    def items(self, key: str) -> list[str]:
        """Read a field as a list, whether it is written with commas, in brackets or as a block."""
        value = self.fields.get(key, "").removeprefix("[").removesuffix("]")
        parts = re.findall(r"(?:[^,(]|\([^()]*\)?)+", value)
        return [item for part in parts if (item := _unquoted(part.strip()))]


def parse_document(text: str) -> MarkdownFile:
    """Split a file into frontmatter and body. `text` must have plain newlines."""
    if not (block := _BLOCK.match(text)):
        return MarkdownFile({}, text.strip())
    lines: dict[str, list[str]] = {}
    current: list[str] = []
    for line in block[1].split("\n"):
        if key := _KEY.match(line):
            current = lines[key[1]] = [key[2].strip()]
        elif line.strip() and not line.startswith("#"):
            current.append(line.strip())
    fields = {name: _value(*parts) for name, parts in lines.items()}
    return MarkdownFile(fields, text[block.end() :].strip())


def _value(first: str, *rest: str) -> str:
    if not first and rest and all(line.startswith("- ") for line in rest):
        return ", ".join(_unquoted(line[2:].strip()) for line in rest)
    if _BLOCK_MARK.fullmatch(first):
        return " ".join(rest)
    return _unquoted(" ".join((first, *rest)).strip())


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] != value[-1] or value[0] not in "\"'":
        return value
    return value[1:-1].replace('\\"', '"') if value[0] == '"' else value[1:-1].replace("''", "'")
