"""Scripts that use Cursor's extensions: questions, plans, todos and sub-agent receipts."""

from functools import partial

from craze.fake_agent import updates, wire
from craze.fake_agent.agent import Script
from craze.fake_agent.session import FakeTurn
from craze.fake_agent.wire import Json, OutgoingRequest

PLAN = "# Fake plan\n\n1. Read the code\n2. Fix the bug\n"


def todo(number: int, content: str, status: str) -> Json:
    return {"id": f"todo-{number}", "content": content, "status": status}


def question(name: str, prompt: str, *labels: str, multiple: bool = False) -> Json:
    options = [{"id": label.lower(), "label": label} for label in labels]
    return {"id": name, "prompt": prompt, "options": options, "allowMultiple": multiple}


TODOS = [todo(1, "Read the code", "in_progress"), todo(2, "Fix the bug", "pending")]
MERGED = [todo(1, "Read the code", "completed"), todo(3, "Run the tests", "pending")]
QUESTIONS = [
    question("colour", "Which colour?", "Red", "Blue"),
    question("checks", "Which checks?", "Lint", "Types", "Tests", multiple=True),
]


def ask(turn: FakeTurn) -> None:
    params = {"toolCallId": turn.unique_id("ask"), "title": "Two questions", "questions": QUESTIONS}
    turn.report("ask", OutgoingRequest("cursor/ask_question", params).answer())


def plan(turn: FakeTurn) -> None:
    params = {"name": "Fake plan", "overview": "Fix the bug", "plan": PLAN, "todos": TODOS}
    answer = OutgoingRequest(
        "cursor/create_plan", {"toolCallId": turn.unique_id("plan"), **params}
    ).answer()
    turn.report("plan", answer)


def plan_mode(turn: FakeTurn, *, card: bool = False) -> None:
    if turn.session.mode != "plan":
        turn.say(f"implemented: {turn.prompt}")
    elif card:
        plan(turn)
    else:
        turn.say(PLAN)


def todos(turn: FakeTurn, *, as_requests: bool = True) -> None:
    for name, items, merge in (("todos", TODOS, False), ("merge", MERGED, True)):
        tool_id, raw = turn.unique_id(name), {"_toolName": "updateTodos"}
        turn.update(updates.tool(tool_id, "Update TODOs", "other", rawInput=raw))
        params = {"toolCallId": tool_id, "todos": items, "merge": merge}
        if as_requests:
            OutgoingRequest("cursor/update_todos", params).answer()
        else:
            wire.notify("cursor/update_todos", params)
        turn.update(updates.tool_update(tool_id, status="completed"))
    turn.say("todos done")


def task(turn: FakeTurn, *, receipt_first: bool = False) -> None:
    tool_id = turn.unique_id("task")
    job: Json = {"description": "Count files", "prompt": "Count the files."}
    job["subagentType"] = {"custom": {"unspecified": {}}}
    receipt = {
        "toolCallId": tool_id,
        "model": "fake-small",
        "agentId": turn.unique_id("agent"),
        **job,
    }
    send_receipt = partial(OutgoingRequest, "cursor/task", receipt | {"durationMs": 1200})
    if receipt_first:
        send_receipt().answer()
    raw = {"_toolName": "task", **job}
    turn.update(updates.tool(tool_id, "Task: Count files", "other", rawInput=raw))
    turn.step(0)
    turn.update(updates.done(tool_id, "3 files", rawOutput={"durationMs": 1200}))
    if not receipt_first:
        send_receipt().answer()
    turn.say("task done")


SCRIPTS = {
    "ask": Script("Ask two questions, then say `ask: ANSWER` in JSON", ask),
    "plan": Script("Propose a plan, then say `plan: ANSWER` in JSON", plan),
    "planmode": Script(
        "Start in plan mode and say a plan; outside it, `implemented: PROMPT`",
        plan_mode,
        mode="plan",
    ),
    "planmode-card": Script(
        "The same, with the plan as a request", partial(plan_mode, card=True), mode="plan"
    ),
    "todos": Script("Replace the todos, then merge more in, as requests", todos),
    "todos-notify": Script("The same, as notifications", partial(todos, as_requests=False)),
    "task": Script("Run a sub-agent, then send its cursor/task receipt", task),
    "task-late": Script("The same, with the receipt first", partial(task, receipt_first=True)),
}
