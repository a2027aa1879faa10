"""The shapes of ACP's session updates."""

from craze.fake_agent.wire import Json

MESSAGE, THOUGHT = "agent_message_chunk", "agent_thought_chunk"


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def message(text: str) -> Json:
    return {"sessionUpdate": MESSAGE, "content": text_block(text)}


def thought(text: str) -> Json:
    return {"sessionUpdate": THOUGHT, "content": text_block(text)}


def user(text: str) -> Json:
    return {"sessionUpdate": "user_message_chunk", "content": text_block(text)}


def title(text: str) -> Json:
    return {"sessionUpdate": "session_info_update", "title": text}


def mode(mode_id: str) -> Json:
    return {"sessionUpdate": "current_mode_update", "currentModeId": mode_id}


def options(offered: list[Json]) -> Json:
    return {"sessionUpdate": "config_option_update", "configOptions": offered}


def plan(statuses: dict[str, str]) -> Json:
    entries = [{"content": c, "priority": "medium", "status": s} for c, s in statuses.items()]
    return {"sessionUpdate": "plan", "entries": entries}


def tool(tool_id: str, title: str, kind: str, **fields: object) -> Json:
    call = {"toolCallId": tool_id, "title": title, "kind": kind, "status": "in_progress"}
    return {"sessionUpdate": "tool_call", **call, **fields}


def command(tool_id: str, line: str, **fields: object) -> Json:
    return tool(tool_id, line, "execute", rawInput={"command": line}, **fields)


def read(tool_id: str, path: str) -> Json:
    return tool(tool_id, f"Read {path}", "read", locations=[{"path": path}])


def edit(tool_id: str, path: str) -> Json:
    return tool(tool_id, f"Edit {path}", "edit", locations=[{"path": path}])


def tool_update(tool_id: str, **fields: object) -> Json:
    return {"sessionUpdate": "tool_call_update", "toolCallId": tool_id, **fields}


def done(tool_id: str, output: str, status: str = "completed", **fields: object) -> Json:
    content = [{"type": "content", "content": text_block(output)}]
    return tool_update(tool_id, status=status, content=content, **fields)


def edited(tool_id: str, path: str, old: str, new: str) -> Json:
    diff = {"type": "diff", "path": path, "oldText": old, "newText": new}
    return tool_update(tool_id, status="completed", content=[diff])
