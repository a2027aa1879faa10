"""Scripts in Grok's dialect: plain turns, questions, plans and interjections."""

from functools import partial

from craze.fake_agent import grok
from craze.fake_agent.agent import not_found
from craze.fake_agent.grok import GrokScript
from craze.fake_agent.scripts import cursor, loads, replies, tools
from craze.fake_agent.session import FakeTurn
from craze.fake_agent.wire import Json, OutgoingRequest


class LateComplete(GrokScript):
    """The reply wins the race, and `prompt_complete` lands in the next turn."""

    def run_turn(self, turn: FakeTurn) -> None:
        if earlier := turn.session.notes.get("incomplete"):
            grok.prompt_complete(earlier)
        super().run_turn(turn)

    def end(self, turn: FakeTurn) -> None:
        turn.session.notes["incomplete"] = turn
        turn.reply()


class LateReply(GrokScript):
    """`prompt_complete` wins the race, and the reply lands in the next turn."""

    def run_turn(self, turn: FakeTurn) -> None:
        if earlier := turn.session.notes.get("unanswered"):
            earlier.reply()
        super().run_turn(turn)

    def end(self, turn: FakeTurn) -> None:
        turn.session.notes["unanswered"] = turn
        grok.prompt_complete(turn)


def question(asked: Json) -> Json:
    options = [{"label": option["label"]} for option in asked["options"]]
    return {"question": asked["prompt"], "options": options, "multiSelect": asked["allowMultiple"]}


def ask(turn: FakeTurn, *, wrapped: bool = False) -> None:
    method = "_x.ai/ask_user_question"
    params: Json = {"sessionId": turn.session.id, "toolCallId": turn.unique_id("ask")}
    params["questions"] = [question(asked) for asked in cursor.QUESTIONS]
    if wrapped:
        params = {"method": method.removeprefix("_"), "params": params}
    turn.report("ask", OutgoingRequest(method, params).answer())


def plan(turn: FakeTurn, *, content: str | None = cursor.PLAN) -> None:
    params = {
        "sessionId": turn.session.id,
        "toolCallId": turn.unique_id("plan"),
        "planContent": content,
    }
    turn.report("plan", OutgoingRequest("_x.ai/exit_plan_mode", params).answer())


SCRIPTS = {
    "grok-echo": GrokScript("Echo, in Grok's dialect; a side question gets `btw: QUESTION`"),
    "grok-nobtw": GrokScript("Refuse side questions with -32601", on={"_x.ai/btw": not_found}),
    "grok-late-complete": LateComplete("Send a turn's prompt_complete during the next turn"),
    "grok-late-reply": LateReply("Send a prompt's reply during the next turn"),
    "grok-ask": GrokScript("Ask two questions, then say `ask: ANSWER` in JSON", ask),
    "grok-ask-wrapped": GrokScript("The same, with wrapped params", partial(ask, wrapped=True)),
    "grok-plan": GrokScript("Propose a plan, then say `plan: ANSWER` in JSON", plan),
    "grok-plan-blank": GrokScript("The same, with no text", partial(plan, content=None)),
    "grok-long-turn": GrokScript(
        "Play long-turn, and add interjections to its reply", tools.long_turn
    ),
    "grok-long-turn-fallback": GrokScript(
        "Play long-turn, then say `fallback: TEXT` in a turn for each interjection",
        partial(tools.long_turn, merging=False),
    ),
    "grok-load": GrokScript("Play load", on=loads.only(loads.replaying(loads.REPLAY.copy))),
    "grok-prompt-dump": GrokScript("Play prompt-dump", replies.dump_prompt),
    "grok-reject-image": GrokScript("Play reject-image", replies.reject_image),
}
