"""Cursor's dialect: its sub-agents, login, questions, plans, todos and plugins."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from craze.agents.acp.dialects.standard import Dialect
from craze.agents.acp.run import AcpRun
from craze.agents.acp.slash_commands import OnDisk
from craze.agents.interface import Diagnostic
from craze.agents.permission_levels import ApprovalModes
from craze.agents.slash.entries import skills_in
from craze.agents.slash.file_scan import FileScan
from craze.agents.slash.plugins import claude_plugins, cursor_plugins, distinct, plugin_at
from craze.agents.tool_caps import capped_prompt, capped_title
from craze.system.environment import home_directory
from craze.system.rpc_peer import Incoming
from protocol import json_text
from protocol.acp import cursor
from protocol.acp.calls import dig, dig_number, dig_text
from protocol.acp.cursor import TaskReceipt, subagent_type
from protocol.acp.handshake import Authenticate
from protocol.acp.requests import Decision, Outcome
from protocol.acp.updates import ToolUpdate
from protocol.codec import from_json
from protocol.control.asks import Answer, Plan, Question
from protocol.control.events import SubagentChange, SubagentEvent, TodosEvent
from protocol.control.session_info import Capabilities
from protocol.control.tools import Subagent, Task, Todo, Tool, writes_todos
from protocol.jsonrpc import Request

_MOST_REMEMBERED = 256


class CursorTasks:
    """Builds each sub-agent's row from a tool call and a receipt, which come in either order."""

    def __init__(self, run: AcpRun) -> None:
        self._run = run
        self._receipts: dict[str, TaskReceipt] = {}
        self._rows: dict[str, Subagent] = {}

    def receive(self, receipt: TaskReceipt) -> None:
        self._receipts[receipt.tool_call_id] = receipt
        if len(self._receipts) > _MOST_REMEMBERED:
            del self._receipts[next(iter(self._receipts))]
        if self._run.tools.get(receipt.tool_call_id):
            self._run.tools.apply(ToolUpdate(receipt.tool_call_id))

    def refine(self, tool: Tool, update: ToolUpdate) -> Tool:
        receipt = self._receipts.pop(tool.id, None)
        if not (receipt or tool.task or tool.tool_name == "task" or tool.title.startswith("Task:")):
            return tool
        task = _described(tool.task or Task(), tool, update)
        tool = replace(tool, task=_received(task, receipt) if receipt else task)
        self._show(_row(tool))
        return tool

    def _show(self, row: Subagent) -> None:
        """Report a row. A receipt that comes after the end finishes it again, with more detail."""
        known = self._rows.pop(row.id, None)
        if known is None:
            self._run.reports.add(SubagentEvent(replace(row, status="running"), "spawned"))
        if row != known and (known or row.status != "running"):
            change: SubagentChange = "progress" if row.status == "running" else "finished"
            self._run.reports.add(SubagentEvent(row, change))
        self._rows[row.id] = row
        if len(self._rows) > _MOST_REMEMBERED:
            del self._rows[next(iter(self._rows))]


def _described(task: Task, tool: Tool, update: ToolUpdate) -> Task:
    """Fill `task` in from its tool call."""
    given = update.raw_input
    return replace(
        task,
        description=capped_title(dig_text(given, "description"))
        or task.description
        or tool.title.removeprefix("Task:").strip(),
        prompt=capped_prompt(dig_text(given, "prompt")) or task.prompt,
        subagent_type=subagent_type(dig(given, "subagentType")) or task.subagent_type,
        duration_ms=task.duration_ms or dig_number(update.raw_output, "durationMs") or 0,
        status="running" if tool.status in ("pending", "in_progress") else tool.status,
    )


def _received(task: Task, receipt: TaskReceipt) -> Task:
    """Fill `task` in from its receipt."""
    return replace(
        task,
        description=capped_title(receipt.description) or task.description,
        prompt=capped_prompt(receipt.prompt) or task.prompt,
        subagent_type=subagent_type(receipt.subagent_type) or task.subagent_type,
        model=receipt.model,
        agent_id=receipt.agent_id,
        duration_ms=int(receipt.duration_ms) or task.duration_ms,
        receipt=True,
    )


def _row(tool: Tool) -> Subagent:
    task = tool.task or Task()
    return Subagent(
        id=tool.id,
        tool_call_id=tool.id,
        description=task.description,
        subagent_type=task.subagent_type,
        model=task.model,
        status=task.status,
        prompt=task.prompt,
        output=(tool.output and tool.output.content) or tool.content_text,
        duration_ms=task.duration_ms,
    )


_SKILL_FOLDERS = (".cursor/skills", ".agents/skills", ".codex/skills", ".claude/skills")


class CursorDialect(Dialect):
    def __init__(self, run: AcpRun) -> None:
        super().__init__(run)
        self._tasks = CursorTasks(run)
        self._todos: dict[str, Todo] = {}

    def on_greeted(self) -> None:
        super().on_greeted()
        modes = self.run.modes
        # Cursor needs no special mode: its arguments decide whether it asks.
        modes.known_approvals = modes.known_approvals or ApprovalModes()

    def use_plugin_dirs(self) -> None:
        workspace = self.run.launch.workspace
        folders = [workspace / folder for folder in self.run.launch.spec.plugin_dirs]
        for folder in folders:
            if not os.path.isdir(folder):  # noqa: PTH112 - false for any error
                line = f"--plugin-dir {folder} is not a directory"
                self.run.reports.add(Diagnostic("plugin_dir_missing", line, {"path": str(folder)}))
        self.run.commands.scan = partial(_scan, workspace, home_directory(), folders)

    def login(self) -> Authenticate | None:
        return Authenticate(cursor.LOGIN) if self.run.greeting.offers_login(cursor.LOGIN) else None

    def capabilities(self) -> Capabilities:
        return replace(super().capabilities(), subagent_rows=True)

    def handle(self, message: Incoming) -> bool:
        match message.method:
            case cursor.AskQuestion.METHOD:
                asked = from_json(cursor.AskQuestion, message.params)
                question = Question(title=asked.title, questions=asked.questions)
                self.run.asks.open(message, question, partial(_question_reply, question))
            case cursor.CreatePlan.METHOD:
                plan = _plan(from_json(cursor.CreatePlan, message.params))
                self.run.asks.open(message, plan, _plan_reply)
            case cursor.UpdateTodos.METHOD:
                todos = self._update_todos(from_json(cursor.UpdateTodos, message.params))
                self._acknowledge(message, cursor.TodosAccepted(todos))
            case cursor.TaskReceipt.METHOD:
                self._tasks.receive(receipt := from_json(cursor.TaskReceipt, message.params))
                done = cursor.TaskCompleted(receipt.agent_id, receipt.duration_ms)
                self._acknowledge(message, done)
            case _:
                return super().handle(message)
        return True

    def refine(self, tool: Tool, update: ToolUpdate, agent: str) -> Tool | None:
        if writes_todos(tool):
            return None
        return self._tasks.refine(tool, update)

    def _update_todos(self, update: cursor.UpdateTodos) -> tuple[Todo, ...]:
        kept = self._todos if update.merge else {}
        for n, todo in enumerate(update.todos):
            old = kept.get(key := todo.id or f"#{n}", Todo(status="pending"))
            kept[key] = Todo(todo.id, todo.content or old.content, todo.status or old.status)
        self._todos = kept
        self.run.turns.note_output()
        self.run.reports.add(TodosEvent(tuple(kept.values())))
        return tuple(kept.values())

    def _acknowledge(self, message: Incoming, outcome: object) -> None:
        """Reply if need be: Cursor documents these as notifications, but also sends requests."""
        if isinstance(message, Request):
            self.run.peer.respond(message.id, Outcome(outcome))


def _question_reply(question: Question, answer: Answer | None) -> Outcome:
    if answer is None or answer.skip or (answer.texts and not answer.answers):
        return Outcome(Decision("skipped" if answer else "cancelled"))
    picks = answer.answers or {}
    picked = (
        cursor.Picked(item.id, tuple(filter(None, picks[item.id] or ())))
        for item in question.questions
        if item.id in picks
    )
    return Outcome(cursor.Answered(tuple(picked)))


def _plan(proposed: cursor.CreatePlan) -> Plan:
    body = proposed.plan
    text = dig_text(body) or dig_text(body, "markdown") or dig_text(body, "content")
    text = text or (json_text.dumps(body).decode() if body else "")
    name = proposed.name or proposed.title
    return Plan(name=name, overview=proposed.overview, plan=text, todos=proposed.todos)


def _plan_reply(answer: Answer | None) -> Outcome:
    if answer is None:
        return Outcome(Decision("cancelled"))
    return Outcome(Decision("accepted" if answer.accept else "rejected"))


def _scan(workspace: Path, home: Path, folders: list[Path]) -> OnDisk:
    """Find Cursor's plugins and skills on disk. This blocks."""
    plugins = (*map(plugin_at, folders), *cursor_plugins(home), *claude_plugins(workspace, home))
    return OnDisk(
        tuple(entry for plugin in distinct(plugins) for entry in plugin.entries()),
        tuple(
            skill
            for root in (workspace, home)
            for folder in _SKILL_FOLDERS
            for skill in skills_in(
                root / folder, "", FileScan.of_project(root, root, home, []), named_by_folder=True
            )
        ),
    )
