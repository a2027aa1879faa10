"""A file's bytes as text that a tool can change, and that goes back in the file's own form."""

import re
from collections import Counter, defaultdict, deque

from craze.agents.native.tools.read import LINE_CUT
from craze.agents.native.tools.tool import ToolError
from craze.system.files import encoding_of

_LINE_END = re.compile(r"(\r\n|\r|\n)")
_UNDECODED = re.compile("[\udc80-\udcff]")


class FileText:
    def __init__(self, content: bytes, name: str) -> None:
        """Raises `ToolError` for a binary file."""
        self._name = name
        self._mark, self._encoding = encoding_of(content)
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "strict"
        binary = ToolError(f"{name} is a binary file, so only a command can change it.")
        try:
            self.text = content[len(self._mark) :].decode(self._encoding, self._errors)
        except UnicodeDecodeError:
            raise binary from None
        if "\0" in self.text:
            raise binary
        endings = Counter({"\n": 0, **Counter(_LINE_END.findall(self.text))})
        self._newline = endings.most_common(1)[0][0]

    def encode(self, text: str) -> bytes:
        unmarked = text.removeprefix("\ufeff") if self._mark else text
        return self._mark + unmarked.encode(self._encoding, self._errors)

    def check(self, piece: str) -> None:
        """Refuse text that would write back what `read` could not show as it is."""
        if not piece.isascii() and _UNDECODED.search(self.text):
            raise ToolError(
                f"{self._name} is not UTF-8, and read shows \ufffd for the bytes that it cannot "
                "decode. Edit around those with ASCII text only, or use a command such as iconv."
            )
        if LINE_CUT in piece and LINE_CUT not in self.text:
            raise ToolError(
                f"The text has {LINE_CUT!r}, where read left out the rest of a line. "
                "Edit around it."
            )

    def with_own_endings(self, piece: str) -> str:
        return piece if self._newline == "\n" else _LINE_END.sub(self._newline, piece)

    def replacement(self, text: str) -> str:
        """`text` as the whole file. Each line that was there keeps its own ending."""
        if "\r" in text or "\r" not in self.text:
            return self.with_own_endings(text)
        parts, endings = _LINE_END.split(self.text), defaultdict[str, deque[str]](deque)
        for line, ending in zip(parts[::2], parts[1::2], strict=False):
            endings[line].append(ending)
        *lines, last = text.split("\n")
        ended = (n + (endings[n].popleft() if endings[n] else self._newline) for n in lines)
        return "".join(ended) + last
