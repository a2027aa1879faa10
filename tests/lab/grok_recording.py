"""A recording of the real Grok, which the fake Grok is held to.

It keeps the order of the messages, and the path and type of each field, but no value: Grok's words
are not ours to publish. `python -m tests.lab.grok_recording` makes it again.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

RECORDING = Path(__file__).with_suffix(".json")
LAB = Path(__file__).with_name("real_agent.py")
REAL = (sys.executable, str(LAB), "run", "grok", "--no-auto-update", "agent", "stdio")
_CHILD = {"description": "Look", "prompt": "RUN: true\nRUN: sleep 4", "background": False}
_ASKED = {"question": "Which?", "options": [{"label": n, "description": n} for n in "AB"]}
REAL_PROMPTS = (
    "THINK: hm",
    f"TOOL: spawn_subagent {json.dumps(_CHILD | {'subagent_type': 'general-purpose'})}",
    f"TOOL: ask_user_question {json.dumps({'questions': [_ASKED | {'multi_select': True}]})}",
)
_ENDS = ("_x.ai/queue/changed", "turn_completed", "_x.ai/session/prompt_complete", "session/prompt")
_SOMETIMES = "last_turn_summary"  # Grok writes it in the background, and may not have by the end.


def record(argv, prompts, cwd, env=None):
    """Converse with an agent. Returns the fields of each kind of message, and a turn's order."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, cwd=cwd, env=env, **pipes) as agent:
        try:
            heard = []
            _call(agent, heard, "initialize", protocolVersion=1, clientCapabilities={})
            session = _call(agent, heard, "session/new", cwd=str(cwd), mcpServers=[])["sessionId"]
            for text in prompts:
                blocks = [{"type": "text", "text": text}]
                _call(agent, heard, "session/prompt", sessionId=session, prompt=blocks)
            _call(agent, heard, "_x.ai/btw", sessionId=session, question="SAY: aside")
        finally:
            agent.terminate()
    fields = {}
    for kind, body in heard:
        fields.setdefault(kind, set()).update(_paths(body))
    fields.pop(_SOMETIMES, None)
    kinds = [kind for kind, _ in heard]
    first_turn = [kind for kind in kinds[: kinds.index("session/prompt") + 1] if kind in _ENDS]
    return {"turn": first_turn, "fields": {kind: sorted(fields[kind]) for kind in sorted(fields)}}


def _call(agent, heard, method, **params):
    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=agent.stdin, flush=True)

    send(id=method, method=method, params=params)
    while "method" in (message := json.loads(agent.stdout.readline())):
        body = message["params"]
        heard.append((body.get("update", {}).get("sessionUpdate", message["method"]), body))
        if message["method"] == "session/request_permission":
            allow = next(each for each in body["options"] if each["kind"] == "allow_once")
            outcome = {"outcome": "selected", "optionId": allow["optionId"]}
            send(id=message["id"], result={"outcome": outcome})
        elif "id" in message:
            send(id=message["id"], result={"outcome": "skip_interview"})
    heard.append((method, message["result"]))
    return message["result"]


def _paths(value, path=""):
    if isinstance(value, dict):
        return {each for key, inner in value.items() for each in _paths(inner, f"{path}.{key}")}
    if isinstance(value, list):
        return {each for inner in value for each in _paths(inner, f"{path}[]")}
    return {f"{path}: {type(value).__name__}"}


def beyond(recorded, other):
    """The fields of `other` that the recording lacks, by kind of message."""
    extra = {
        kind: sorted(set(paths) - set(recorded["fields"].get(kind, ())))
        for kind, paths in other["fields"].items()
    }
    return {kind: paths for kind, paths in extra.items() if paths}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        real = record(REAL, REAL_PROMPTS, folder)
    lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in real["fields"].items())
    RECORDING.write_text(f'{{"turn": {json.dumps(real["turn"])}, "fields": {{\n{lines}\n}}}}\n')
