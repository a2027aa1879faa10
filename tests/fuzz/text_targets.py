"""The parsers of text. Each target takes any bytes, and raises only if the parser is at fault."""

import json
import math
import re
import tomllib
from contextlib import suppress

from craze.client.follow.handles import parse_handle
from craze.errors import UsageError
from craze.llm.api.exchange import EventSplitter, EventTooLarge
from craze.store.config import interpret
from craze.system.terminal_text import ControlStripper, cells, clean_title, row_text, strip_controls
from craze.system.units import parse_duration
from craze.tui.key_script import parse_script
from protocol import json_text, jsonrpc
from protocol.codec import DecodeError
from protocol.jsonrpc import parse_or_salvage
from protocol.lines import LineSplitter, LineTooLong
from tests.fuzz.shaping import as_bytes, groups, pieces, spelled

CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
NUMBERS = ("0", "1", "-1", ".5", "1e999", "9" * 30, "9" * 5000, "٣", "²", "1_0")
JSON = (*'{}[]:,"', *NUMBERS, "NaN", "null", "\\ud83d", "\udcff", "[" * 300, '"id":', '"params":')
STARTS = ("", '{"id":1,"result":', '{"id":"a","error":', '{"method":"m","params":', '{"result":')
KEYS = (
    *("<", ">", "<paste:", "<sleep:", "<wait:", "text:", "idle", "<resize:", "<drag:", "<click:"),
    *("ctrl-", "alt-", "shift-", "enter", "lt", ",", ":", "s", "\udcff", *NUMBERS),
)
ESCAPES = (
    *("\x1b", "\x1b[", "\x1b]", "\x1bP", "\x1b\\", "\x07", "\x9b", "\x9c", "\x9d", "52;c;", "2J"),
    *("\n", "\r", "\t", "\u202e", "\u2028", "\udcff", "漢", "👩‍💻", "\u0301", "\u200b", "x" * 4090),
)
SETTINGS = """
    theme provider journal detach host_idle_exit provider_retries sandbox sandbox.read agents
    agents.a agents.a.command agents.a.env agents.a.protocol mcp.a.url mcp.a.command machines.a
    machines.a.ssh keys.a compat.claude worktree.setup notifications.backend notifications.command
    notifications.max_per_hour notifications.coalesce_window messages.max_hops
"""
TOML = ("1", "-1", "nan", "inf", "9" * 400, "true", '""', '"\'"', '"\\u001b"', "[]", "[[1]]", "{}")


def lines(data):
    stream = as_bytes(spelled(data, ("\n", "\r\n", "\r", " ", "\udcff", "a" * 15)))
    splitter = LineSplitter(16)
    found = [line for chunk in (*pieces(stream, data), b"") for line in splitter.feed(chunk)]
    whole = [line.removesuffix(b"\r") for line in stream.split(b"\n")]
    kept = [line for line in whole if line.strip() or len(line) > 16]
    assert found == [line if len(line) <= 16 else LineTooLong(16) for line in kept]


def json_rpc(data):
    start = STARTS[sum(data[:1]) % len(STARTS)]
    line = as_bytes(start + spelled(data[1:], JSON) + "}" * bool(start))
    with suppress(DecodeError):
        message = parse_or_salvage(line)
        framed = jsonrpc.frame(message)
        assert framed.count(b"\n") == 1
        assert jsonrpc.parse(framed) == message
    try:
        value = json_text.loads(line)
    except ValueError:
        return
    assert json.loads(json_text.dumps(value).decode()) == value


def sse(data):
    words = ("data:", "data: x\n\n", "\n", "\r\n", "\r", "event: e", ":", "\ufeff", "\u2028")
    stream = as_bytes(spelled(data, words))

    def events(chunks):
        splitter = EventSplitter(256)
        return [event for chunk in chunks for event in splitter.feed(chunk)] + splitter.finish()

    try:
        whole, cut = events([stream]), events(pieces(stream, data))
    except EventTooLarge:
        assert len(stream) > 250
    else:
        assert whole == cut
        assert all(0 < len(event) <= 256 for event in whole)


def handles(data):
    words = ("turn-", "row-", ".row-", "foreign-", "YQ", "_w", ".", "=", *NUMBERS)
    try:
        handle = parse_handle("run.7." * (len(data) % 4 > 0) + spelled(data, words))
    except ValueError:
        return
    assert handle.has_target
    assert parse_handle(str(handle)) == handle


def durations(data):
    try:
        seconds = parse_duration(spelled(data, ("h", "m", "s", "ms", "µs", "inf", *NUMBERS)))
    except ValueError:
        return
    assert 0 <= seconds < math.inf


def key_scripts(data):
    with suppress(UsageError):
        assert bool(parse_script(spelled(data, KEYS))) == bool(data)


def terminal_text(data):
    text, stream = spelled(data[:200], ESCAPES), ControlStripper()
    shown = strip_controls(text)
    assert not CONTROL.search(shown)
    assert "".join(map(stream.feed, pieces(text, data))) + stream.flush() == shown
    row, title = row_text(text, 20), clean_title(text)
    assert cells(row) <= 20
    assert len(title) <= 120
    assert not CONTROL.search(row + title)
    assert not {"\n", "\t"} & set(row + title)


def config(data):
    names = SETTINGS.split()
    settings = {names[name % len(names)]: TOML[how % len(TOML)] for name, how in groups(data, 2)}
    try:
        document = tomllib.loads("\n".join(map(" = ".join, settings.items())))
    except tomllib.TOMLDecodeError:
        return
    for problem in interpret(document, {}).problems:
        assert problem.isprintable()
