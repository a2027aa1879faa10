"""Reads an agent's text chunks without parsing each line, since they are most of its traffic.

Two chunks of one kind differ only in their text. So the bytes around the text are parsed once and
remembered, and neighbours that share them are joined: a flood costs one chunk per read.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from protocol import json_text, jsonrpc
from protocol.acp.updates import METHOD, Chunk, read_chunk
from protocol.codec import DecodeError

_STRING = re.compile(rb'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')
_TEXT = re.compile(rb'"content": ?\{(?:"type": ?"text", ?)?"text": ?"(%b)' % _STRING.pattern)
_KIND = re.compile(rb'"sessionUpdate": ?"agent_(?:message|thought)_chunk"')
_LONGEST_LINE = 4096
_PROBE = "the text"


def joined_chunks(lines: Iterable[bytes]) -> Iterator[Chunk | bytes]:
    """`lines`, with each run of the agent's chunks read as one `Chunk`. The rest stay lines."""
    before, after, texts = b"", b"", list[bytes]()
    model: Chunk | None = None
    for line in lines:
        if model:
            if line.startswith(before) and line.endswith(after):
                text = _STRING.fullmatch(line, len(before), len(line) - len(after))
                if text and len(line) >= len(before) + len(after):
                    texts.append(text[0])
                    continue
            yield _with_text(model, texts)
            model = None
        if len(line) <= _LONGEST_LINE and (found := _TEXT.search(line)):
            before, after, texts = line[: found.start(1)], line[found.end() :], [found[1]]
            model = _chunk_between(before, after)
        if not model:
            yield line
    if model:
        yield _with_text(model, texts)


@lru_cache(maxsize=16)
def _chunk_between(before: bytes, after: bytes) -> Chunk | None:
    """The chunk of a line that starts and ends so, or None unless its text lies in between."""
    line = before + _PROBE.encode() + after
    if line.count(b'"content"') != 1 or not _KIND.search(line):
        return None
    try:
        message = jsonrpc.parse(line)
    except DecodeError:
        return None
    if not isinstance(message, jsonrpc.Notification) or message.method != METHOD:
        return None
    chunk = read_chunk(message.params)
    return chunk if chunk and chunk[2] == _PROBE else None


def _with_text(model: Chunk, texts: list[bytes]) -> Chunk:
    session_id, kind, _, message_id = model
    return session_id, kind, json_text.loads(b'"%b"' % b"".join(texts)), message_id
