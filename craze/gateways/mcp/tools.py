"""The tools of `craze mcp`. The model reads each function's docstring and its fields' descriptions.

No tool answers an ask, loosens a limit or takes a shell command. Every answer has a bounded size.
"""

from os.path import expanduser
from typing import Annotated, Any, Literal

import trio
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import Field

from craze.gateways.mcp.commands import flags, json_command, json_result, run_command, text_result
from craze.system.ids import short_id
from protocol import json_text

WAIT_SECONDS = 45
"""Many clients give up on a tool after a minute."""
MOST_WAIT_SECONDS = 600
OVERRUN_SECONDS = 12
"""How long after its own timeout a `craze wait` counts as hung."""
MESSAGE_CHARS = 20_000
PATCH_CHARS = 40_000
MOST_LISTED = 50

Session = Annotated[str, Field(description="The session's id, whole or short.", min_length=1)]
Prompt = Annotated[
    str,
    Field(description="The other agent sees nothing of your conversation, so say all it needs."),
]
Turn = Annotated[int, Field(description="A turn's number, from 1. 0 leaves it open.", ge=0)]


async def providers() -> CallToolResult:
    """List the agents that `start` can run, and whether each is ready."""
    return await json_command(["providers"])


async def start(
    prompt: Prompt,
    provider: Annotated[
        str, Field(description="An id from `providers`. Default: the user's.")
    ] = "",
    model: Annotated[str, Field(description="Default: the provider's.")] = "",
    effort: Annotated[str, Field(description="The model's reasoning effort, such as high.")] = "",
    directory: Annotated[str, Field(description="Where it works. Default: this project.")] = "",
    title: str = "",
    label: Annotated[str, Field(description="A label by which `list` finds it.")] = "",
    mode: Annotated[
        Literal["agent", "plan", "ask"],
        Field(
            description="In `plan` and `ask` it changes nothing, and returns a plan or an answer."
        ),
    ] = "agent",
    worktree: Annotated[
        bool, Field(description="Work on a new branch, in a git worktree.")
    ] = False,
    sandbox: Annotated[bool, Field(description="Confine it, even if the user does not.")] = False,
) -> CallToolResult:
    """Give a task to another coding agent, in a new session. It may edit files and run commands.

    Returns at once, with the `session` and the `handle` to pass to `wait`.
    """
    agent = flags(provider=provider, model=model, effort=effort, title=title, label=label)
    place = flags(dir=_path(directory), sandbox=sandbox, worktree=worktree)
    limit = flags(plan=mode == "plan", ask=mode == "ask")
    return await json_command(["new", "--unattended", *agent, *place, *limit], prompt)


async def send(session: Session, prompt: Prompt) -> CallToolResult:
    """Give a session its next prompt, behind any running turn. An ended session is loaded again.

    Returns at once, with the `handle` to pass to `wait`.
    """
    return await json_command(["send", "--", session], prompt)


async def wait(
    session: Session,
    handle: Annotated[
        str, Field(description="From `start` or `send`. Default: the running or the last turn.")
    ] = "",
    seconds: Annotated[
        int, Field(description="How long to wait at most.", ge=1, le=MOST_WAIT_SECONDS)
    ] = WAIT_SECONDS,
) -> CallToolResult:
    """Wait for a turn to end, and return its result, whose `message` is the agent's answer.

    If `status` is `running`, call this again. If it is `needs_input`, a person must decide: show
    them `ask` and `attach`. The turn goes on when the wait ends.
    """
    limits = flags(from_=handle, timeout=f"{seconds}s", max_message=MESSAGE_CHARS)
    with trio.move_on_after(seconds + OVERRUN_SECONDS):
        return await json_command(["wait", *limits, "--", session])
    raise ToolError(f"craze wait did not end after {seconds} s. The turn goes on: wait again.")


async def result(session: Session, turn: Turn = 0) -> CallToolResult:
    """Return a session's newest result, or that of one turn, without waiting."""
    chosen = flags(turn=turn or None, max_message=MESSAGE_CHARS)
    return await json_command(["result", *chosen, "--", session])


async def list_sessions(
    ended: Annotated[bool, Field(description="List the sessions that have ended too.")] = False,
    label: Annotated[str, Field(description="Only those with this label.")] = "",
    repo: Annotated[str, Field(description="Only this repository's, by name or path.")] = "",
) -> CallToolResult:
    """List the running sessions, with the state and the last result of each.

    `more` counts those that did not fit.
    """
    output = await run_command(
        ["ps", "--json", "--tree", *flags(all=ended, label=label, repo=_path(repo))]
    )
    found = json_text.loads(output.stdout)["sessions"]
    listed = [_in_brief(each) for each in found[:MOST_LISTED]]
    return json_result({"sessions": listed, "more": len(found) - len(listed)}, output.notes)


def _path(given: str) -> str:
    """Expand `~`, since no shell has seen the argument."""
    if "\0" in given:  # `run_command` refuses it.
        return given
    return expanduser(given)  # noqa: PTH111 - `Path` would turn "" into "."


def _in_brief(details: dict[str, Any]) -> dict[str, Any]:
    """Keep what a model needs of a session, under the names that a result has."""
    kept = ("state", "provider", "model", "parent", "labels", "summary", "result")
    return {
        "session": details["id"],
        "short": short_id(details["id"]),
        "title": details["name"],
        "directory": details["cwd"],
        **{name: details[name] for name in kept if details[name]},
    }


async def diff(
    session: Session,
    turn: Turn = 0,
    stat: Annotated[
        bool, Field(description="List the files and the turns, with no patch.")
    ] = False,
    offset: Annotated[int, Field(description="Where to go on, if it was cut.", ge=0)] = 0,
) -> CallToolResult:
    """Show what a session changed, or one of its turns, as a patch."""
    output = await run_command(["diff", *flags(turn=turn or None, stat=stat), "--", session])
    patch, end = output.stdout.decode(errors="replace"), offset + PATCH_CHARS
    if end < len(patch):
        place = f"[cut at {end} of {len(patch)} characters: call again with offset={end}]"
    else:
        place = f"[the patch ends at {len(patch)} characters]" if offset else ""
    return text_result(patch[offset:end], place, output.notes)


async def cancel(session: Session) -> CallToolResult:
    """End the turn that a session is working on. The session stays, and its queued prompts run."""
    return await json_command(["cancel", "--", session])
