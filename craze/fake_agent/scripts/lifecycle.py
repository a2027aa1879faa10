"""Scripts that fail to start, fail a turn, hang or die."""

import os
import subprocess
import time
from itertools import count

from craze.fake_agent import defaults, variables, wire
from craze.fake_agent.agent import FakeAgent, Script, initialize, refusing
from craze.fake_agent.session import FakeTurn
from craze.fake_agent.updates import message
from craze.fake_agent.verbs import echo
from craze.fake_agent.wire import ErrorReply, IncomingRequest

needs_login = refusing(wire.AUTH_REQUIRED, "Authentication required")


def acknowledge_and_hang(turn: FakeTurn) -> None:
    turn.say(f"ack: {turn.prompt}")
    turn.wait_for_cancel()


def hang_from_second_turn(turn: FakeTurn) -> None:
    (echo if turn.number == 1 else acknowledge_and_hang)(turn)


def ignore_cancel(turn: FakeTurn) -> None:
    for n in count():
        turn.session.update(message(f"still here {n}\n"))
        time.sleep(0.05)


def fail_turn(turn: FakeTurn) -> None:
    raise ErrorReply(wire.AUTH_REQUIRED, "the turn failed")


def exit_at_start(agent: FakeAgent, request: IncomingRequest) -> None:
    wire.log("fake agent: cannot start", "fake agent: giving up")
    os._exit(1)


def crash(turn: FakeTurn) -> None:
    turn.say("about to crash")
    wire.log("fake agent: crashed")
    os._exit(3)


def crash_leaving_child(turn: FakeTurn) -> None:
    os.posix_spawnp("sleep", ["sleep", "600"], os.environ)
    crash(turn)


def start_stubborn_child(turn: FakeTurn) -> None:
    command = ["sh", "-c", "trap '' HUP INT TERM; echo; exec sleep 600"]
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if child.stdout:
        child.stdout.readline()  # The child prints its line once it ignores the signals.
    turn.say(f"child {child.pid}\n")
    turn.wait_for_cancel()


def stay_silent(agent: FakeAgent, request: IncomingRequest) -> None:
    wire.log("fake agent: warming up")


def start_slowly(agent: FakeAgent, request: IncomingRequest) -> None:
    def answer() -> None:
        variables.step(45)
        initialize(agent, request)

    stay_silent(agent, request)
    wire.spawn(answer)


SCRIPTS = {
    "hang": Script("Wait for a cancel", FakeTurn.wait_for_cancel),
    "hang-ack": Script("Say `ack: PROMPT`, then wait for a cancel", acknowledge_and_hang),
    "sigint-hold": Script("Echo the first turn; play hang-ack after it", hang_from_second_turn),
    "ignore-cancel": Script("Stream for ever, cancelled or not", ignore_cancel),
    "turnfail": Script("Fail each turn with -32000, `the turn failed`", fail_turn),
    "authfail": Script(
        "Refuse the login and any session with -32000",
        on=dict.fromkeys(("authenticate", "session/new", "session/load"), needs_login),
    ),
    "noauth": Script("Offer no way to log in, and need none", greeting=defaults.NO_LOGIN),
    "exit-two-lines": Script(
        "Log two lines and exit 1 at initialize", on={"initialize": exit_at_start}
    ),
    "slow-init": Script("Answer initialize after a step (45 s)", on={"initialize": start_slowly}),
    "silent-init": Script("Log a line and never answer initialize", on={"initialize": stay_silent}),
    "wrong-version": Script("Claim protocol version 99", greeting={"protocolVersion": 99}),
    "crash": Script("Say `about to crash`, log a line and exit 3", crash),
    "crash-child": Script("The same, leaving a child that holds stdout", crash_leaving_child),
    "stubborn-child": Script(
        "Start a child that ignores SIGTERM, say `child PID`, wait for a cancel",
        start_stubborn_child,
    ),
}
