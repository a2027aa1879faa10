"""The `--json` flag, and lines of JSON that are safe to show on a terminal."""

from typing import Annotated

from cyclopts import Parameter

from protocol.codec import encode
from protocol.patterns import lazy_pattern

Json = Annotated[bool, Parameter(help="Print JSON.")]
# JSON lets these stand unescaped, but terminals obey them and line splitters cut at them.
_ACTS_ON_A_TERMINAL = lazy_pattern(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def json_line(message: object) -> str:
    return escaped(encode(message).decode()) + "\n"


def escaped(json: str) -> str:
    """Escape the characters of a JSON text that a terminal would act on."""
    return _ACTS_ON_A_TERMINAL.sub(lambda found: f"\\u{ord(found[0]):04x}", json)
