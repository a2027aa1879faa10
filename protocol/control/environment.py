"""A caller's environment on the wire. It holds secrets, so no message here quotes any of it.

JSON cannot hold a byte that is not UTF-8, and a variable cannot hold NUL. So such a byte travels
as NUL, followed by the character of its number.
"""

import re
from collections.abc import Mapping
from typing import TypeAlias

Environment: TypeAlias = Mapping[str, str]

_SURROGATES = 0xDC00  # Python reads such a byte as this plus its number.
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_ESCAPED_BYTE = re.compile("\0([\x80-\xff])")


def to_wire(environ: Mapping[str, str]) -> Environment:
    def escaped(text: str) -> str:
        return _RAW_BYTE.sub(lambda byte: "\0" + chr(ord(byte[0]) - _SURROGATES), text)

    return {escaped(name): escaped(value) for name, value in environ.items()}


def from_wire(sent: Environment) -> dict[str, str]:
    def restored(text: str) -> str:
        return _ESCAPED_BYTE.sub(lambda byte: chr(ord(byte[1]) + _SURROGATES), text)

    return {restored(name): restored(value) for name, value in sent.items()}


def environment_fault(sent: Environment | None) -> str | None:
    """Why no process could be given this environment, or None if one could."""
    for name, value in from_wire(sent or {}).items():
        if "=" in name or "\0" in name + value:
            return "environment must have no NUL, and no = in a name"
    return None
