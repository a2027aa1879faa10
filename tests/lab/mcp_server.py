"""An MCP server on stdio with one tool. It creates the file `$LISTED` when asked for its tools."""

import json
import os
import sys
from pathlib import Path

TOOL = {"name": "ping", "description": "Answers pong", "inputSchema": {"type": "object"}}


def answer(request: dict) -> dict:
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "lab", "version": "1"},
            }
        case "tools/list":
            Path(os.environ["LISTED"]).touch()
            return {"tools": [TOOL]}
        case "tools/call":
            return {"content": [{"type": "text", "text": "pong"}]}
    return {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], "result": answer(request)}
            sys.stdout.write(json.dumps(reply) + "\n")
            sys.stdout.flush()
