"""An agent that answers each method from a table in JSON: some messages, then a reply.

A request among the messages is awaited, and its answer is said as text.
"""

import json
import os
import sys

TABLE = json.loads(sys.argv[1])


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(fields):
    send({"method": "session/update", "params": {"sessionId": "s", "update": fields}})


def read():
    line = sys.stdin.readline() or sys.exit()
    with open(os.environ["CRAZE_FAKE_DUMP_CALLS"], "a") as dump:  # noqa: PTH123
        dump.write(line)
    return json.loads(line)


def answer(request):
    *messages, reply = TABLE.get(request["method"], [{"result": {}}])
    for message in messages:
        update(message) if "sessionUpdate" in message else send(message)
        if "id" in message:
            while "method" in (received := read()):
                pass
            text = f"answer: {json.dumps(received.get('result', received.get('error')))}"
            update({"sessionUpdate": "agent_message_chunk", "content": {"text": text}})
    send({"id": request["id"], **reply})


while True:
    if "id" in (request := read()):
        answer(request)
