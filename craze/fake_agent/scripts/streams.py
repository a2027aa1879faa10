"""Scripts whose output is noisy, huge, oddly encoded or out of turn."""

import json
import time

from craze.fake_agent import updates, wire
from craze.fake_agent.agent import FakeAgent, Script, announce, initialize
from craze.fake_agent.scripts.loads import huge_output
from craze.fake_agent.session import FakeTurn
from craze.fake_agent.verbs import converse
from craze.fake_agent.wire import IncomingRequest

LONE_SURROGATE = "half \ud83d emoji"
# The clipboard, clear screen, C1 controls, and last a title sequence that is never closed.
ESCAPES = ("a\x1b]52;c;", "aGk=\x07b\x1b[", "2Jc\x9b2J\x9d0;x\x9cd\x1b", "]0;unclosed e")


def make_noise(request: IncomingRequest) -> None:
    """Write lines that are not JSON-RPC, the last with the id of an open request."""
    wire.write(b"Welcome to the fake agent!\n42\n\n" + b'{"id":1}\n\r\n\xff\xfe\n')
    wire.write(json.dumps({"id": request.id}).encode() + b"\n")


def initialize_noisily(agent: FakeAgent, request: IncomingRequest) -> None:
    make_noise(request)
    initialize(agent, request)


def noisy_turn(turn: FakeTurn) -> None:
    make_noise(turn.request)
    converse(turn)
    make_noise(turn.request)


def huge_tool(turn: FakeTurn) -> None:
    turn.update(updates.command(turn.unique_id("tool"), "cat huge.log"))
    turn.session.update(updates.done(turn.unique_id("tool"), huge_output()))
    turn.say("huge done")


def endless_line(turn: FakeTurn) -> None:
    with wire.write_lock:
        wire.write(b'{"jsonrpc":"2.0","method":"session/update","params":{"text":"')
        while True:
            wire.write(b"x" * 65536)


def byte_by_byte(turn: FakeTurn) -> None:
    params = {"sessionId": turn.session.id, "update": updates.message("日本語🙂")}
    message = {"jsonrpc": "2.0", "method": "session/update", "params": params}
    with wire.write_lock:
        for byte in f"{json.dumps(message, ensure_ascii=False)}\n".encode():
            wire.write(bytes([byte]))
            time.sleep(0.005 if byte > 0x7F else 0)  # The client then reads each byte alone.


def everywhere(turn: FakeTurn, *chunks: str) -> None:
    """Send the text as a title, a command, its output, a thought and, in chunks, the reply."""
    text, tool_id = "".join(chunks), turn.unique_id("tool")
    turn.update(updates.title(text), updates.command(tool_id, text), updates.done(tool_id, text))
    turn.think(text)
    turn.say(*chunks)


def escapes(turn: FakeTurn) -> None:
    wire.log("".join(ESCAPES))
    everywhere(turn, *ESCAPES)


def late_chunk(turn: FakeTurn) -> None:
    turn.say("early ")
    turn.afterwards(0.05, lambda: turn.say("late"))


def old_tool(turn: FakeTurn) -> None:
    if left_open := turn.session.notes.pop("open tool", None):
        turn.update(updates.done(left_open, "finished late\n"))
        turn.say("tool finished")
    else:
        turn.session.notes["open tool"] = turn.unique_id("tool")
        turn.update(updates.command(turn.unique_id("tool"), "sleep 100"))
        turn.say("tool left running")


def greet_out_of_turn(agent: FakeAgent, request: IncomingRequest) -> None:
    session = agent.open_session(request)
    with wire.write_lock:
        announce(agent, session, request)
        session.update(updates.message("stray banner"))


def stray_text(turn: FakeTurn) -> None:
    converse(turn)
    turn.afterwards(0.5, lambda: turn.session.update(updates.message("stray text")))


SCRIPTS = {
    "noise": Script(
        "Echo, amid a banner, `42`, bare ids, blank lines and bytes that are not UTF-8",
        noisy_turn,
        on={"initialize": initialize_noisily},
    ),
    "huge-tool": Script("Send a tool result of 30 MiB, then say `huge done`", huge_tool),
    "endless-line": Script("Write a line that never ends", endless_line),
    "bytewise": Script("Say `日本語🙂`, a byte to a write", byte_by_byte),
    "surrogate": Script(
        "Put a lone surrogate in a title, a tool, a thought and the reply",
        lambda turn: everywhere(turn, LONE_SURROGATE),
    ),
    "emoji": Script(
        "The same with `x` and 2 MiB of emoji, so that any round cap falls inside one",
        lambda turn: everywhere(turn, "x" + "🙂" * 2**19),
    ),
    "escapes": Script("The same with terminal controls, split over chunks and logged", escapes),
    "late-chunk": Script("Say `early `, and `late` a step (50 ms) after the reply", late_chunk),
    "old-tool": Script("Leave a tool running, and finish it in the next turn", old_tool),
    "stray-text": Script(
        "Echo; say `stray banner` at the start, `stray text` a step (500 ms) after a turn",
        stray_text,
        on={"session/new": greet_out_of_turn},
    ),
}
