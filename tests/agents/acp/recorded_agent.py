"""Plays one process of a recording: says what the agent said, once the client has said its part."""

import json
import os
import sys
from pathlib import Path

request_ids = {}
with Path(os.environ["CRAZE_FAKE_DUMP_CALLS"]).open("a") as dump:
    for step in json.loads(Path(sys.argv[1]).read_text()):
        recorded = step["msg"]
        if step["dir"] == "in":
            if "method" not in recorded:
                recorded["id"] = request_ids[recorded["id"]]
            print(json.dumps(recorded), flush=True)
            continue
        line = sys.stdin.readline()
        print(line, end="", file=dump, flush=True)
        received = json.loads(line)
        if "method" in recorded:
            assert received.get("method") == recorded["method"], (received, recorded)
            request_ids[recorded.get("id")] = received.get("id")
        else:
            assert received["id"] == recorded["id"], (received, recorded)
            assert received.get("result") == recorded.get("result"), (received, recorded)
for line in sys.stdin:
    if (received := json.loads(line)).get("method") == "session/close":
        print(json.dumps({"jsonrpc": "2.0", "id": received["id"], "result": {}}), flush=True)
