"""Splits a byte stream into lines, in linear time and bounded memory."""

from protocol.frozen import frozen


@frozen
class LineTooLong:
    """Stands in for a line past the limit, as soon as that is known. The rest of it is skipped."""

    limit: int


class LineSplitter:
    """Lines come without `\\n` or `\\r\\n`, and blank ones are dropped."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._skipping = False

    def feed(self, data: bytes | bytearray) -> list[bytes | LineTooLong]:
        """The lines that `data` completes. Empty `data` means the end of the stream."""
        *ended, rest = bytes(data or b"\n").split(b"\n")
        if ended:
            ended[0] = b"" if self._skipping else b"".join((self._partial, ended[0]))
            self._partial.clear()
            self._skipping = False
        lines: list[bytes | LineTooLong] = []
        for each in ended:
            if len(line := each.removesuffix(b"\r")) > self._limit:
                lines.append(LineTooLong(self._limit))
            elif line and not line.isspace():
                lines.append(line)
        if not self._skipping:
            self._partial += rest
            line_ending = 1 if self._partial.endswith(b"\r") else 0
            if len(self._partial) - line_ending > self._limit:
                lines.append(LineTooLong(self._limit))
                self._partial.clear()
                self._skipping = True
        return lines
