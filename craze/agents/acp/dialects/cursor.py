"""Cursor's dialect: its login, questions, plans and todos, and the plugins that craze expands."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from craze.agents.acp.commands import OnDisk
from craze.agents.acp.dialects.cursor_tasks import CursorTasks
from craze.agents.acp.dialects.standard import Dialect
from craze.agents.acp.rpc import Incoming
from craze.agents.acp.run import AcpRun
from craze.agents.interface import Diagnostic
from craze.agents.permission_levels import ApprovalModes
from craze.agents.slash.entries import skills_in
from craze.agents.slash.plugins import claude_plugins, cursor_plugins, distinct, plugin_at
from craze.system.environment import home_directory
from protocol import json_text
from protocol.acp import cursor
from protocol.acp.calls import dig_text
from protocol.acp.greeting import Authenticate
from protocol.acp.requests import Decision, Outcome
from protocol.acp.updates import ToolUpdate
from protocol.codec import from_json
from protocol.control.asks import Answer, Plan, Question
from protocol.control.events import TodosEvent
from protocol.control.session_info import Capabilities
from protocol.control.tools import Todo, Tool
from protocol.jsonrpc import Request
from protocol.transcript.content import writes_todos

_SKILL_FOLDERS = (".cursor/skills", ".agents/skills", ".codex/skills", ".claude/skills")


class CursorDialect(Dialect):
    def __init__(self, talk: AcpRun) -> None:
        super().__init__(talk)
        self._tasks = CursorTasks(talk)
        self._todos: dict[str, Todo] = {}

    def take_over(self) -> None:
        super().take_over()
        modes = self.talk.modes
        modes.known_guard = (
            modes.known_guard or ApprovalModes()
        )  # Its arguments decide whether it asks.

    def use_plugin_dirs(self) -> None:
        workspace = self.talk.launch.workspace
        folders = [workspace / folder for folder in self.talk.launch.spec.plugin_dirs]
        for folder in folders:
            if not os.path.isdir(folder):  # noqa: PTH112 - false for any error
                line = f"--plugin-dir {folder} is not a directory"
                self.talk.outbox.add(Diagnostic("plugin_dir_missing", line, {"path": str(folder)}))
        self.talk.commands.scan = partial(_scan, workspace, home_directory(), folders)

    def login(self) -> Authenticate | None:
        return Authenticate(cursor.LOGIN) if self.talk.greeting.offers_login(cursor.LOGIN) else None

    def capabilities(self) -> Capabilities:
        return replace(super().capabilities(), subagent_rows=True)

    def handle(self, message: Incoming) -> bool:
        match message.method:
            case cursor.AskQuestion.METHOD:
                asked = from_json(cursor.AskQuestion, message.params)
                question = Question(title=asked.title, questions=asked.questions)
                self.talk.asks.open(message, question, partial(_question_reply, question))
            case cursor.CreatePlan.METHOD:
                plan = _plan(from_json(cursor.CreatePlan, message.params))
                self.talk.asks.open(message, plan, _plan_reply)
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
        self.talk.turns.hear()
        self.talk.outbox.add(TodosEvent(tuple(kept.values())))
        return tuple(kept.values())

    def _acknowledge(self, message: Incoming, outcome: object) -> None:
        """These are documented as notifications, and arrive as requests too."""
        if isinstance(message, Request):
            self.talk.peer.respond(message.id, Outcome(outcome))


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
    plugins = (*map(plugin_at, folders), *cursor_plugins(home), *claude_plugins(workspace, home))
    return OnDisk(
        tuple(entry for plugin in distinct(plugins) for entry in plugin.entries()),
        tuple(
            skill
            for root in (workspace, home)
            for folder in _SKILL_FOLDERS
            for skill in skills_in(root / folder, "", named_by_folder=True)
        ),
    )
