"""Grok's dialect: logins, a prompt queue, two ends to each turn, interjections, side questions."""

from craze.fake_agent import defaults, wire
from craze.fake_agent.agent import FakeAgent, Handler, Script, setting_mode
from craze.fake_agent.session import FakeSession, FakeTurn
from craze.fake_agent.updates import text_block
from craze.fake_agent.wire import IncomingRequest, Json

LOGINS = ("xai.api_key", "cached_token", "grok.com")
MODES = ("default", "plan", "ask")
USAGE = {"inputTokens": 120, "outputTokens": 12}


class GrokScript(Script):
    def default_handlers(self) -> dict[str, Handler]:
        return super().default_handlers() | {
            "session/set_mode": setting_mode(MODES),
            "_x.ai/interject": interject,
            "_x.ai/btw": answer_aside,
        }

    def default_greeting(self) -> Json:
        return super().default_greeting() | {
            "authMethods": [{"id": login, "name": login} for login in LOGINS],
            "_meta": {"modelState": defaults.models(defaults.MODELS[0])},
        }

    def settings(self, session: FakeSession) -> Json:
        return {"models": defaults.models(session.model)}

    def on_prompt(self, turn: FakeTurn) -> None:
        """Report the prompt as queued: in Grok's dialect it waits behind the running one."""
        text = "".join(turn.texts[:1])
        entry = {"id": prompt_id(turn), "version": 1, "kind": "prompt", "text": text, "position": 0}
        queue_changed(turn.session, entries=[entry])

    def run_turn(self, turn: FakeTurn) -> None:
        running(turn.session, prompt_id(turn), "".join(turn.texts[:1]))
        turn.play(self.play)
        turn.result["_meta"] = {"promptId": prompt_id(turn)}
        ending = "error" if turn.failed else turn.result["stopReason"]
        with wire.write_lock:
            queue_changed(turn.session)
            turn_completed(turn.session.id, prompt_id(turn), ending)
            self.end(turn)
        for text in turn.take_interjections():
            fall_back(turn.session, text)

    def end(self, turn: FakeTurn) -> None:
        if not turn.failed:
            prompt_complete(turn)
        turn.reply()


def prompt_id(turn: FakeTurn) -> str:
    return turn.unique_id("prompt")


def prompt_complete(turn: FakeTurn) -> None:
    ending = {"promptId": prompt_id(turn), "stopReason": turn.result["stopReason"]}
    wire.notify("_x.ai/session/prompt_complete", {"sessionId": turn.session.id, **ending})


def queue_changed(session: FakeSession, **state: object) -> None:
    wire.notify("_x.ai/queue/changed", {"sessionId": session.id, "entries": [], **state})


def running(session: FakeSession, turn_id: str, text: str) -> None:
    queue_changed(session, runningPromptId=turn_id, runningText=text, runningKind="prompt")


def notify_session(session_id: str, kind: str, **fields: object) -> None:
    update = {"sessionUpdate": kind, **fields}
    wire.notify("_x.ai/session_notification", {"sessionId": session_id, "update": update})


def turn_completed(session_id: str, turn_id: str, reason: str) -> None:
    ending = {"prompt_id": turn_id, "stop_reason": reason}
    notify_session(session_id, "turn_completed", **ending, usage=USAGE, elapsed_ms=5)


def interject(agent: FakeAgent, request: IncomingRequest) -> None:
    session, text = agent.session(request), request.params["text"]
    echoed = {k: v for k, v in request.params.items() if k in ("text", "interjectionId")}
    with wire.write_lock:  # The turn must not answer the interjection before it is announced.
        merged = session.interject(text)
        request.reply({"result": {"status": "queued"}})
        wire.notify("_x.ai/session/interjection", {"sessionId": session.id, **echoed})
    if not merged:
        session.after_earlier_turns(lambda: fall_back(session, text))


def fall_back(session: FakeSession, text: str) -> None:
    """Play an interjection that came too late for any turn as a turn of its own."""
    number = session.notes["fallbacks"] = session.notes.get("fallbacks", 0) + 1
    turn_id = f"interject-fallback-{number}"
    turn = FakeTurn(session, IncomingRequest({"params": {"prompt": [text_block(text)]}}))
    session.open(turn)
    running(session, turn_id, text)
    turn.play(answer_interjection)
    queue_changed(session)
    turn_completed(session.id, turn_id, turn.result["stopReason"])
    for later in turn.take_interjections():
        fall_back(session, later)


def answer_interjection(turn: FakeTurn) -> None:
    turn.step(0.05)
    turn.say(f"fallback: {turn.prompt}")


def answer_aside(agent: FakeAgent, request: IncomingRequest) -> None:
    agent.session(request)
    request.reply({"result": {"answer": f"btw: {request.params['question']}"}})
