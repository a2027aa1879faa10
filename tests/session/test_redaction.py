"""Known keys reach no file and no client, whichever agent prints them."""

import pytest

from craze.agents.interface import Diagnostic, TurnEnded
from craze.agents.known_keys import known_keys
from craze.session.redaction import RedactedReports
from craze.store.config import Config, load_config
from craze.system.redaction import MARKER, Redactor
from protocol.control.events import MetaEvent, TextEvent, ThoughtEvent, ToolEvent
from protocol.control.tools import Tool
from tests.support.stored_files import files_with

KEY = "sk-ant-api03-0123456789abcdefghijKLMNOPQRSTUV"
REDACTOR = Redactor(lambda: frozenset([KEY]), fragments=True)
AGENT = """
import json, os, sys
key = os.environ["ANTHROPIC_API_KEY"]
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def update(kind, **rest):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **rest}})
for line in sys.stdin:
    request, result = json.loads(line), {"protocolVersion": 1, "sessionId": "s"}
    if request.get("method") == "session/prompt":
        print("stderr has", key, file=sys.stderr, flush=True)
        if "die" in line:
            sys.exit(1)
        update("session_info_update", title=f"titled {key}")
        for piece in ["heard " if key in line else "", key[:9], key[9:20], key[20:], " keys"]:
            update("agent_message_chunk", content={"type": "text", "text": piece})
            update("usage_update", used=len(piece), size=100)
        call = {"toolCallId": "t", "title": f"echo {key}", "rawInput": {"command": f"echo {key}"}}
        update("tool_call", **call, content=[{"type": "content", "content": {"type": "text", "text": key}}])
        options = [{"optionId": "y", "name": "Yes", "kind": "allow_once"}]
        send(id="ask", method="session/request_permission", params={"sessionId": "s", "toolCall": call, "options": options})
        sys.stdin.readline()
        result = {"stopReason": "end_turn"}
    if "id" in request:
        send(id=request["id"], result=result)
"""  # noqa: E501


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        ("ANTHROPIC_API_KEY", f" {KEY}\n", KEY),
        ("GH_TOKEN", "ghp_12345678", "ghp_12345678"),
        ("AWS_SECRET_ACCESS_KEY", "/" + "aB3+" * 10, "/" + "aB3+" * 10),
        ("PGPASSWORD", "hunter2hunter2", "hunter2hunter2"),
        ("DATABASE_URL", "postgres://me:s3cret-word@db/prod", "s3cret-word"),
        ("POSTGRES_PASSWORD", "postgres", None),
        ("API_KEY", "none", None),
        ("SSH_KEY", "/home/me/.ssh/id_ed25519", None),
        ("SSH_AUTH_SOCK", "agent.12345678", None),
        ("GIT_CONFIG_KEY_0", "safe.directory", None),
        ("GIT_AUTHOR_NAME", "Some Body", None),
        ("MAX_TOKENS", "100000000", None),
    ],
)
def test_which_variables_hold_keys(name, value, key):
    assert known_keys(Config(), {name: value}) == ({key} if key else set())


def test_the_keys_of_the_config_and_of_native_are_known(world):
    world.config("""
        agents.a = {command = "a", env = {A_TOKEN = "key-of-agent", MODE = "very-quiet"}}
        mcp.b = {command = "b", env = {B_SECRET = "key-of-server"}}
        mcp.c.url = "https://c.example/?api_key=key-in-url&team=team-seven"
        mcp.c.headers = {Authorization = "Bearer key-in-header", Accept = "application/json"}
    """)
    (world.craze_home / "native").mkdir()
    stored = '[providers.anthropic]\napi_key = "key-of-native"'
    (world.craze_home / "native/providers.toml").write_text(stored)
    places = ("of-agent", "of-server", "in-url", "in-header", "of-native")
    assert known_keys(load_config(), {}) == {f"key-{place}" for place in places}


@pytest.mark.parametrize("size", [1, 2, 7, 16, 17, 30, 200])
def test_a_key_is_found_however_it_is_split(size):
    text, reports, seen = f"sk {KEY}{KEY} and sk-a", RedactedReports(REDACTOR), []
    for start in range(0, len(text), size):
        piece = text[start : start + size]
        between = [MetaEvent(), Diagnostic("agent_stderr"), ThoughtEvent(piece, agent="sub")]
        seen += reports.feed([TextEvent(piece), *between])
    seen += reports.feed([TurnEnded()])
    for kind in TextEvent, ThoughtEvent:
        joined = "".join(each.text for each in seen if isinstance(each, kind))
        assert joined == f"sk {MARKER}{MARKER} and sk-a"
    assert seen[-1] == TurnEnded()


def test_held_text_keeps_its_place_and_a_cut_key_is_taken_out():
    reports = [TextEvent("files"), ToolEvent(Tool(title=f"{KEY[:30]}… …{KEY[20:]}"))]
    assert RedactedReports(REDACTOR).feed(reports) == [
        TextEvent("file"),
        TextEvent("s"),
        ToolEvent(Tool(title=f"{MARKER}… …{MARKER}")),
    ]


def test_a_key_that_an_acp_agent_prints_is_kept_nowhere(world):
    agent = world.program("leaky", AGENT)
    world.config(f'provider = "leaky"\n[agents.leaky]\ncommand = ["{agent}"]\nasks = true\n')
    world.env["ANTHROPIC_API_KEY"] = KEY
    shown = []

    def craze(*words):
        done = world.run("craze", *words)
        shown.append(done.stdout + done.stderr)
        return shown[-1]

    assert f"echo {MARKER}" in craze("new", "--wait", "--no-force", f"use {KEY}")
    session = world.run("craze", "ps", "-q", "--no-hub").stdout.strip()
    ask = next(word for word in craze("asks").split() if word.startswith("perm"))
    craze("answer", session, ask, "--allow")
    check = "echo check $ANTHROPIC_API_KEY; false"
    checked = craze("wait", session, "--check", check, "--check-rounds", "1")
    assert f"heard {MARKER} keys" in craze("logs", session)
    assert f"check {MARKER}" in checked
    assert f"stderr has {MARKER}" in craze("send", session, "--wait", "die")
    assert MARKER in craze("search", "heard")
    craze("stop", session)
    world.wait_for_no_processes("craze serve")  # A stopping host still writes.
    assert not [text for text in shown if KEY[:9] in text or KEY[20:] in text]
    assert files_with(KEY[:9], world.home) + files_with(KEY[20:], world.home) == []
