"""Checks the address that the browser is sent back to after a sign-in. No I/O.

The address holds the sign-in's code, so no message repeats any of it.
"""

import hmac
from collections.abc import Mapping
from dataclasses import field
from typing import Literal
from urllib.parse import parse_qsl, urlsplit

from protocol.frozen import frozen
from protocol.text import KIB, size

HOST, CALLBACK_PATH = "127.0.0.1", "/auth/callback"
LONGEST_ADDRESS = 16 * KIB


@frozen
class Redirect:
    """A redirect that belongs to this attempt, since it has the right `state`."""

    query: Mapping[str, str] = field(repr=False)
    via: Literal["listener", "paste"]


@frozen
class BadPaste:
    """Why a pasted line was refused. For a mismatch, `part` names the wrong part of the URL."""

    refusal: Literal["too_long", "not_address", "mismatch", "over"]
    part: str = ""

    def explained(self, redirect_uri: str) -> str:
        if self.refusal == "over":
            return "This sign-in already has its redirect."
        if self.refusal == "too_long":
            return "That is too long to be the redirect address."
        if self.part == "state":
            return (
                "That is the redirect of an earlier sign-in attempt. Use the address shown above."
            )
        paste = f"Paste the whole address that starts with {redirect_uri}."
        if self.refusal == "not_address":
            return f"That is not an address, and the ChatGPT plan takes no API key. {paste}"
        return f"That is not this sign-in's redirect address. {paste}"


def redirect_uri(port: int) -> str:
    return f"http://{HOST}:{port}{CALLBACK_PATH}"


def has_state(query: Mapping[str, str], state: str) -> bool:
    return hmac.compare_digest(query.get("state", "").encode(errors="replace"), state.encode())


def check_paste(line: str, port: int, state: str) -> Redirect | BadPaste:
    if size(line) > LONGEST_ADDRESS:
        return BadPaste("too_long")
    try:
        url = urlsplit(line.strip().strip("\"'<>"))
        pasted_port = url.port
    except ValueError:
        return BadPaste("not_address")
    if not url.scheme or not url.netloc:
        return BadPaste("not_address")
    query = dict(parse_qsl(url.query))
    matches = {
        "scheme": url.scheme == "http",
        "userinfo": "@" not in url.netloc,
        "host": url.hostname == HOST,
        "port": pasted_port == port,
        "path": url.path == CALLBACK_PATH,
        "state": has_state(query, state),
    }
    wrong = next((part for part, is_right in matches.items() if not is_right), "")
    return BadPaste("mismatch", wrong) if wrong else Redirect(query, "paste")
