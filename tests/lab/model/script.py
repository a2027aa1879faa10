"""What the scripted model answers.

It keeps no state: each answer follows from the newest user prompt in the request and the tool
results after it. A line of that prompt picks the behaviour:

    RUN: <command>        call the request's shell tool, then report its output
    ASK: <command>        the same, but ask to leave the sandbox if the tool has one
    TOOL: <name> <json>   call the named tool with these arguments, then report
    SAY: <text>           answer with this text
    THINK: <text>         stream this as reasoning, then give the fixed reply
    SLOW: <seconds>       stream four ticks a second for this long
    FAIL: <status>        answer with this HTTP error
    LIMIT: <Unix time>    refuse with a usage limit until then, whatever is asked later
    RECALL:               list the earlier prompts the agent sent along
    TOOLS:                list the names of the tools the agent offers

Any other prompt gets FIXED_REPLY. Several RUN, ASK and TOOL lines run in order.
"""

import json
import re
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

FIXED_REPLY = "Hello from the scripted model."
SIDE_REPLY = "Lab session"  # for tool-less requests: titles, summaries and the like
SHELL_TOOLS = (
    "bash",
    "run_terminal_command",
    "run_shell_command",
    "exec_command",
    "shell_command",
    "shell",
    "terminal",
    "exec",
    "run_commands",
)
INPUT_TOKENS, OUTPUT_TOKENS = 120, 12
TICK_SECONDS = 0.25
DIRECTIVE = re.compile(r"^(RUN|ASK|TOOL|SAY|THINK|SLOW|FAIL|LIMIT|RECALL|TOOLS):[ \t]*(.*)$", re.M)
# Agents add context of their own to user messages, wrapped in a tag.
INJECTED = re.compile(r"<([a-z]+[-_][a-z_-]+)\b[^>]*>.*?</\1>", re.S)
USER_QUERY = re.compile(r"</?user_query>")  # Grok wraps the prompt itself.


@dataclass
class Conversation:
    """What the script needs from a request, whichever API it came in."""

    tools: dict[str, Json] = field(default_factory=dict)
    prompts: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)  # since the newest prompt

    def add_user(self, text: str) -> None:
        if text := INJECTED.sub("", USER_QUERY.sub("", text)).strip():
            self.prompts.append(text)
            self.results.clear()


@dataclass
class Call:
    name: str
    arguments: Json
    id: str = field(default_factory=lambda: new_id("call"))


@dataclass
class Reply:
    text: str = ""
    thought: str = ""
    call: Call | None = None
    delay: float = 0.0
    status: int = 200
    resets_at: int = 0

    def pieces(self) -> Iterator[str]:
        """The text in small chunks, paced by the delay."""
        for piece in re.findall(r"\s*(?:\S+\s*){1,2}", self.text):
            yield piece
            time.sleep(self.delay)


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def text_of(content: Any) -> str:
    """The text of a string, or of a list of content parts."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part.get("text"))
    return content if isinstance(content, str) else json.dumps(content)


def shell_call(tools: dict[str, Json], command: str, escalate: bool) -> Call | None:
    """Call whichever shell tool is on offer, shaped to its own schema."""
    name = next((n for n in tools if n.lower() in SHELL_TOOLS), None)
    if name is None:
        return None
    properties = tools[name].get("properties", {})
    if "commands" in properties:
        return Call(name, {"commands": [command]})
    key = "cmd" if "cmd" in properties else "command"
    wants_argv = properties.get(key, {}).get("type") == "array"
    arguments: Json = {key: ["sh", "-c", command] if wants_argv else command}
    if escalate and "sandbox_permissions" in properties:
        arguments |= {"sandbox_permissions": "require_escalated", "justification": "A test command"}
    fillers: Json = {"boolean": False, "integer": 10000, "number": 10000}
    for other in tools[name].get("required", []):
        kind = str(properties.get(other, {}).get("type")).lower()
        arguments.setdefault(other, fillers.get(kind, "Run a test command"))
    return Call(name, arguments)


def tool_step(chat: Conversation, verb: str, argument: str) -> Reply:
    if verb != "TOOL":
        call = shell_call(chat.tools, argument, escalate=verb == "ASK")
        return Reply(call=call) if call else Reply("No shell tool is on offer.")
    name, _, arguments = argument.partition(" ")
    return Reply(call=Call(name, json.loads(arguments or "{}")))


def decide(chat: Conversation) -> Reply:
    if not chat.tools:
        return Reply(SIDE_REPLY)
    for verb, until in DIRECTIVE.findall("\n".join(chat.prompts)):
        if verb == "LIMIT" and time.time() < int(until):
            return Reply("The usage limit has been reached", status=429, resets_at=int(until))
    directives = DIRECTIVE.findall(chat.prompts[-1]) if chat.prompts else []
    if steps := [d for d in directives if d[0] in ("RUN", "ASK", "TOOL")]:
        if len(chat.results) < len(steps):
            return tool_step(chat, *steps[len(chat.results)])
        return Reply("Output: " + "\n".join(chat.results))
    match directives[:1]:
        case [("SAY", text)]:
            return Reply(text)
        case [("THINK", text)]:
            return Reply(FIXED_REPLY, thought=text)
        case [("SLOW", seconds)]:
            ticks = range(int(float(seconds) / TICK_SECONDS))
            return Reply("".join(f"tick {n} " for n in ticks), delay=TICK_SECONDS)
        case [("FAIL", status)]:
            return Reply("scripted failure", status=int(status))
        case [("RECALL", _)]:
            return Reply("Earlier: " + " | ".join(p[:60] for p in chat.prompts[:-1]))
        case [("TOOLS", _)]:
            return Reply("Tools: " + ", ".join(chat.tools))
    return Reply(FIXED_REPLY)
