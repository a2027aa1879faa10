"""Messages as plain text, and the files that keep what a compaction removed."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from craze.llm.api.messages import ChatMessage, Image, ModelToolCall, TextPart, ToolResult
from craze.system.directories import make_directories
from craze.system.files import replace_file
from craze.system.redaction import Redactor
from protocol.text import KIB, truncate_bytes

RESULT_BYTES = 8 * KIB
SEGMENT_BYTES = 512 * KIB


def flattened(messages: Iterable[ChatMessage], result_bytes: int) -> Iterator[str]:
    """A section for each block. Reasoning is left out."""
    for message in messages:
        for block in message.content:
            match block:
                case TextPart(text):
                    yield f"## {message.role}\n{text}"
                case Image():
                    yield f"## {message.role}\n[an image]"
                case ModelToolCall(_, name, arguments):
                    yield f"## call: {name}\n{truncate_bytes(arguments, result_bytes)}"
                case ToolResult(_, text):
                    yield f"## result\n{truncate_bytes(text, result_bytes)}"


def archive(messages: Iterable[ChatMessage], folder: Path, keys: Redactor) -> str:
    """Write the next segments and name the first, or nothing if the disk refuses.

    The transcript has it all anyway: these are for the model to search.
    """
    segments = [bytearray()]
    for section in flattened(messages, RESULT_BYTES):
        data = f"{truncate_bytes(keys.text(section), SEGMENT_BYTES - 2)}\n\n".encode(
            errors="replace"
        )
        if len(segments[-1]) + len(data) > SEGMENT_BYTES:
            segments.append(bytearray())
        segments[-1] += data
    try:
        make_directories(folder)
        first = len(list(folder.glob("segment_*.md"))) + 1
        for number, segment in enumerate(segments, first):
            replace_file(folder / f"segment_{number:03}.md", bytes(segment), durable=False)
    except OSError:
        return ""
    return str(folder / f"segment_{first:03}.md")
