"""Locators: the lasting one-word names of transcript entries, which `craze search` prints."""

import re
from urllib.parse import quote, unquote

from protocol.frozen import frozen

_FORM = re.compile(r"s:([\w.-]+):r:([\w.-]+):e:(\d+\.\d+)(?::a:([\w.%~-]+))?", re.ASCII)


@frozen
class EntryLocator:
    session_id: str
    incarnation: str
    entry_id: str
    subagent: str = ""

    def __str__(self) -> str:
        within = f":a:{quote(self.subagent, safe='')}" if self.subagent else ""
        return f"s:{self.session_id}:r:{quote(self.incarnation)}:e:{self.entry_id}{within}"


def parse_locator(text: str) -> EntryLocator | None:
    found = _FORM.fullmatch(text)
    return EntryLocator(found[1], found[2], found[3], unquote(found[4] or "")) if found else None
