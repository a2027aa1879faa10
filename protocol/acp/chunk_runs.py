"""Joins consecutive text chunks before parsing, so that a flood costs one message per read."""

import re
from collections.abc import Iterable, Iterator

_STRING = re.compile(rb'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')
_TEXT_MEMBER = re.compile(rb'"content": ?\{(?:"type": ?"text", ?)?"text": ?"')
_KIND = re.compile(rb'"sessionUpdate": ?"agent_(?:message|thought)_chunk"')
_LONGEST_LINE = 4096


def joined_chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """`lines`, with neighbours that differ only in a chunk's text turned into one line."""
    before, after, texts = b"", b"", list[bytes]()
    for line in lines:
        if texts and line.startswith(before) and line.endswith(after):
            text = _STRING.fullmatch(line, len(before), len(line) - len(after))
            if text and len(line) >= len(before) + len(after):
                texts.append(text[0])
                continue
        if texts:
            yield b"".join((before, *texts, after))
        if found := _text_in(line):
            before, after, texts = line[: found.start()], line[found.end() :], [found[0]]
        else:
            texts = []
            yield line
    if texts:
        yield b"".join((before, *texts, after))


def _text_in(line: bytes) -> re.Match[bytes] | None:
    """The place of the chunk's text in `line`, or None unless it is surely such a chunk."""
    if len(line) > _LONGEST_LINE or line.count(b'"content"') != 1 or not _KIND.search(line):
        return None
    member = _TEXT_MEMBER.search(line)
    return member and _STRING.match(line, member.end())
