"""The encoding of a file that a tool reads, or must write back as it found it."""

import codecs

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16, whose mark it starts with.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte order mark that `data` starts with, if any, and the encoding of the rest."""
    return next(each for each in _MARKS.items() if data.startswith(each[0]))


def text_for_diff(data: bytes) -> str:
    """A file's text as a diff shows it: without its mark, and with plain newlines."""
    mark, encoding = encoding_of(data)
    return data[len(mark) :].decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")
