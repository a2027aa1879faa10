"""Scripts that only send text."""

import os

from craze.fake_agent import defaults, updates, wire
from craze.fake_agent.agent import Script
from craze.fake_agent.session import FakeTurn, Play
from craze.fake_agent.verbs import MARKDOWN_SECTION, converse, pieces
from craze.fake_agent.wire import ErrorReply, Json

MANY_COMMANDS = [{"name": f"command-{n:02}", "description": f"Command {n}"} for n in range(1, 25)]


def titled(turn: FakeTurn) -> None:
    turn.update(updates.title("Fake title"))
    converse(turn)


def followup(turn: FakeTurn) -> None:
    turn.say("first reply" if turn.number == 1 else "second reply")


def markdown(turn: FakeTurn) -> None:
    turn.think("Weighing the options. ", "A table would help.")
    turn.say(*pieces(MARKDOWN_SECTION.format(n=1), 40))


def long_reply(turn: FakeTurn) -> None:
    turn.say(*(f"line {n}\n" for n in range(1, 601)))


def call_order(turn: FakeTurn) -> None:
    turn.say("calls: " + ", ".join(turn.session.calls))


def describe(block: Json) -> str:
    match block["type"]:
        case "text":
            return f"text: {block['text']}"
        case "image" | "audio":
            size = len(block["data"].rstrip("=")) * 3 // 4
            return f"{block['type']}: {block['mimeType']}, {size} bytes"
        case other:
            return f"{other}: {block.get('resource', block)['uri']}"


def dump_prompt(turn: FakeTurn) -> None:
    turn.say("\n".join(map(describe, turn.blocks)))


def reject_image(turn: FakeTurn) -> None:
    if any(block["type"] == "image" for block in turn.blocks):
        raise ErrorReply(wire.INVALID_PARAMS, "images are not supported")
    dump_prompt(turn)


def name_variables(turn: FakeTurn) -> None:
    names = sorted(name for name in os.environ if name.startswith(("HERDR_", "ROOST_")))
    turn.say("env: " + (" ".join(names) or "none"))


def stopping(reason: str) -> Play:
    def play(turn: FakeTurn) -> None:
        turn.say("I stop here.")
        turn.result["stopReason"] = reason

    return play


SCRIPTS = {
    "echo": Script("Echo the prompt, or follow the verb on its last line"),
    "bench": Script(
        "Like echo, with no login, no commands, unique ids and nothing kept on disk",
        greeting=defaults.NO_LOGIN,
        commands=None,
        session_id="bench-{random}",
        remembers=False,
    ),
    "title": Script("Name the session `Fake title`, then echo", titled),
    "followup": Script("Say `first reply`, and in later turns `second reply`", followup),
    "markdown": Script("Think, then send a heading, a list, code and a table", markdown),
    "long-reply": Script("Send 600 lines, a chunk each", long_reply),
    "empty": Script("End the turn with no output at all", lambda _: None),
    "refusal": Script("End the turn with the reason `refusal`", stopping("refusal")),
    "max-tokens": Script("End the turn with the reason `max_tokens`", stopping("max_tokens")),
    "commands": Script("Offer 24 commands", commands=MANY_COMMANDS),
    "nocommands": Script("Never send a list of commands", commands=None),
    "callorder": Script("List the prompts and cancels read so far", call_order),
    "prompt-dump": Script("List the prompt's blocks", dump_prompt),
    "reject-image": Script("Refuse a prompt with an image (-32602); list others", reject_image),
    "env": Script("Name the HERDR_ and ROOST_ variables that are set", name_variables),
}
