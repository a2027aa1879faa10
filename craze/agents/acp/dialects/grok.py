"""Grok's dialect: its login, questions and plans, interjections and side questions."""

import os
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from craze.agents.acp.dialects.grok_hook import SESSION_META, GrokHook
from craze.agents.acp.dialects.grok_subagents import GrokSubagents
from craze.agents.acp.dialects.grok_turns import GrokTurns
from craze.agents.acp.dialects.standard import Dialect
from craze.agents.acp.handshake import with_login_advice
from craze.agents.acp.rpc import RpcError
from craze.agents.acp.run import AcpRun
from craze.agents.acp.slash_commands import OnDisk
from craze.agents.acp.turns import AcpTurn
from craze.agents.interface import AgentFailed
from craze.agents.permission_levels import ApprovalModes
from craze.agents.slash.entries import skills_in
from craze.agents.slash.file_scan import FileScan
from craze.system.environment import home_directory
from craze.system.ids import uuid7
from craze.system.rpc_peer import Incoming
from protocol.acp import grok
from protocol.acp.calls import dig, dig_list, dig_text, readable
from protocol.acp.handshake import Authenticate
from protocol.acp.prompts import PromptResult
from protocol.acp.sessions import ModelState, ModeState, SessionResult
from protocol.acp.updates import ToolUpdate
from protocol.codec import from_json
from protocol.control.asks import Answer, Plan, Question, QuestionItem, QuestionOption, said_to
from protocol.control.errors import Refusal
from protocol.control.events import UserEvent
from protocol.control.queries import AsideAnswer, AskAside
from protocol.control.session_info import Capabilities
from protocol.control.tools import Tool
from protocol.jsonrpc import METHOD_NOT_FOUND

_KEY_VARIABLES = ("XAI_API_KEY", "GROK_CODE_XAI_API_KEY")
_MODES = tuple({"id": mode, "name": mode.title()} for mode in ("default", "plan", "ask"))


class GrokDialect(Dialect):
    def __init__(self, run: AcpRun) -> None:
        super().__init__(run)
        self._subagents, self._turns = GrokSubagents(run), GrokTurns(run)
        self._hook = GrokHook(run)
        self._interjections: deque[str] = deque(maxlen=256)

    def on_greeted(self) -> None:
        super().on_greeted()
        self.run.turns.quirks = replace(self.run.turns.quirks, rejection_ends_turn=True)
        modes, can = self.run.modes, self.run.greeting.agent_capabilities
        has_hook = "pre_tool_use" in dig_list(can.meta, "x.ai/hooks", "blockingEvents")
        modes.known_approvals = modes.known_approvals or ApprovalModes(holds=has_hook)
        self.run.commands.scan = partial(_scan, self.run.launch.workspace, home_directory())

    def login(self) -> Authenticate | None:
        """Log in with an API key or a cached login. Grok's other methods open a browser."""
        provider, greeting = self.run.provider, self.run.greeting
        has_key = any(provider.env.get(name) or os.environ.get(name) for name in _KEY_VARIABLES)
        # Grok also takes a key from its config, and then prefers that way to log in.
        has_key |= dig_text(greeting.meta, "defaultAuthMethodId") == grok.API_KEY_LOGIN
        methods = (grok.API_KEY_LOGIN, grok.CACHED_LOGIN) if has_key else (grok.CACHED_LOGIN,)
        for method in methods:
            if greeting.offers_login(method):
                return Authenticate(method, {"headless": True})
        if greeting.logins:
            message = f"acp: {provider.id} is not logged in"
            raise AgentFailed(with_login_advice(message, provider, greeting), "auth")
        return None

    def session_meta(self) -> Mapping[str, object]:
        """Under a limit, add craze's hook and turn off the modes in which Grok approves itself."""
        asking = {"yoloMode": False, "autoMode": False, **SESSION_META}
        return asking if self.run.modes.is_limited else {}

    def is_harmless(self, tool: Tool, call: ToolUpdate) -> bool:
        return tool.id in self._hook.cleared or super().is_harmless(tool, call)

    def assumed_state(self) -> SessionResult:
        models = readable(ModelState, [dig(self.run.greeting.meta, "modelState")])
        return SessionResult(modes=ModeState("default", _MODES), models=next(iter(models), None))

    def capabilities(self) -> Capabilities:
        usual = super().capabilities()
        return replace(
            usual, interject=True, subagent_rows=True, subagent_transcript=True, aside=True
        )

    def handle(self, message: Incoming) -> bool:
        params = grok.unwrapped(message.params)
        match message.method.removeprefix("_"):
            case grok.AskUserQuestion.METHOD:
                asked = from_json(grok.AskUserQuestion, params)
                reply, agent = partial(_question_reply, asked), self._agent(asked.session_id)
                self.run.asks.open(message, _question(asked), reply, agent, _is_accepted)
            case grok.ExitPlanMode.METHOD:
                proposed = from_json(grok.ExitPlanMode, params)
                text, agent = proposed.plan_content.strip(), self._agent(proposed.session_id)
                plan = Plan(plan=text or "(The plan has no text.)")
                # Grok drops the feedback on a plan that has no text.
                self.run.asks.open(message, plan, _plan_reply, agent, lambda _: bool(text))
            case grok.RunHook.METHOD:
                self._hook.run(message, from_json(grok.RunHook, params))
            case grok.PromptComplete.METHOD:
                self._turns.prompt_complete(from_json(grok.PromptComplete, params))
            case grok.QueueChanged.METHOD:
                self._turns.queue_changed(from_json(grok.QueueChanged, params))
            case grok.Interjection.METHOD:
                self._interjected(from_json(grok.Interjection, params))
            case grok.SessionNotification.METHOD:
                news = from_json(grok.SessionNotification, params)
                self._turns.on_news(news)
                self._subagents.on_news(news)
            case _:
                return super().handle(message)
        return True

    def refine(self, tool: Tool, update: ToolUpdate, agent: str) -> Tool | None:
        return self._subagents.refine(tool, update, agent)

    def on_prompt_result(self, turn: AcpTurn, result: PromptResult) -> None:
        self._turns.replied(turn, dig_text(result.meta, "promptId"))

    def abandon(self) -> None:
        self._subagents.abandon()
        self._turns.end_foreign()

    async def interject(self, text: str) -> None:
        """Send an interjection. It is shown when Grok's notification says that it was used."""
        self.require_turn()
        call = grok.Interject(self.run.session_id, text, uuid7())
        status = await self.run.peer.call(call, lambda result: dig_text(result, "result", "status"))
        if status != "queued":
            raise Refusal("failed", "the agent did not take the interjection")

    async def aside(self, call: AskAside) -> AsideAnswer:
        earlier = "".join(f"Q: {each.question}\nA: {each.answer}\n\n" for each in call.prior)
        question = call.question
        if earlier:
            question = f"Earlier side questions:\n\n{earlier}Q: {question}"
        try:
            answer = await self.run.peer.call(
                grok.Btw(self.run.session_id, question),
                lambda result: dig_text(result, "result", "answer"),
            )
        except RpcError as error:
            if error.rpc_code == METHOD_NOT_FOUND:
                raise Refusal("aside_unsupported", "this build takes no side questions") from None
            raise
        if not answer.strip():
            raise Refusal("failed", "the agent gave an empty answer")
        return AsideAnswer(answer)

    def _agent(self, session_id: str) -> str:
        return self.run.children.get(session_id, "")

    def _interjected(self, said: grok.Interjection) -> None:
        repeated = said.interjection_id and said.interjection_id in self._interjections
        if said.session_id == self.run.session_id and not repeated:
            self._interjections.append(said.interjection_id)
            self.run.reports.add(UserEvent(said.text, interjection=True))


def _question(asked: grok.AskUserQuestion) -> Question:
    """Build the card. Grok sends no ids, so labels serve as ids and questions are numbered."""
    items = (
        QuestionItem(
            f"q{n}",
            each.question,
            tuple(QuestionOption(o.label, o.label, o.description) for o in each.options),
            each.multi_select,
        )
        for n, each in enumerate(asked.questions, 1)
    )
    return Question(questions=tuple(items))


def _question_reply(asked: grok.AskUserQuestion, answer: Answer | None) -> grok.AskReply:
    if answer is None or answer.skip:
        return grok.AskReply("skip_interview" if answer else "cancelled")
    said = {
        item.prompt: tuple(words)
        for item in _question(asked).questions
        if (words := said_to(item, answer.answers, answer.texts))
    }
    return grok.AskReply("accepted", said)


def _is_accepted(answer: Answer) -> bool:
    """Whether the reply carries the user's words. That of a skip has no field for them."""
    return not answer.skip


def _plan_reply(answer: Answer | None) -> grok.AskReply:
    """Reject with `cancelled`, which asks for a revision. `abandoned` would end plan mode."""
    if answer and answer.accept:
        return grok.AskReply("approved")
    return grok.AskReply("cancelled", feedback=answer.reason if answer and answer.reason else None)


def _scan(workspace: Path, home: Path) -> OnDisk:
    return OnDisk(
        skills=tuple(
            skill
            for root in (workspace, home)
            for folder in (".grok/skills", ".agents/skills")
            for skill in skills_in(root / folder, "", FileScan.of_project(root, root, home, []))
        )
    )
