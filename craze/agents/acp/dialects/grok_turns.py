"""The ends of Grok's turns, and the turns that it begins by itself.

Grok ends a turn twice, in either order: with the prompt's reply, and with `prompt_complete`. The
first ends the turn, and the second must not end the next one. So `prompt_complete` counts only for
the turn whose id it names.
"""

from collections import deque

from craze.agents.acp.run import AcpRun
from craze.agents.acp.turns import AcpTurn
from protocol.acp.calls import dig_number
from protocol.acp.grok import FALLBACK_PREFIX, PromptComplete, QueueChanged, SessionNotification
from protocol.control.events import ForeignTurn, ForeignTurnEvent
from protocol.control.settings import Spend


class GrokTurns:
    def __init__(self, run: AcpRun) -> None:
        self._run = run
        self._taken: deque[str] = deque(maxlen=256)
        """The prompt ids that belong to some turn already, which a later turn must not adopt."""
        self._foreign = ForeignTurn()

    def replied(self, turn: AcpTurn, prompt_id: str) -> None:
        if prompt_id and not turn.agent_id:
            self._taken.append(prompt_id)

    def prompt_complete(self, news: PromptComplete) -> None:
        """End the turn that this names. A failed one waits for the reply, which has the error."""
        turn = self._run.turns.current
        if (
            turn
            and turn.agent_id
            and turn.agent_id == news.prompt_id
            and news.stop_reason != "error"
        ):
            self._run.turns.end(turn, news.stop_reason)

    def queue_changed(self, queue: QueueChanged) -> None:
        """Learn the id of our own prompt, and notice a turn that Grok began by itself."""
        if queue.session_id != self._run.session_id:
            return
        running = queue.running_prompt_id
        if (turn := self._run.turns.current) and turn.sent and not turn.agent_id:
            listed = (*((e.id, e.text) for e in queue.entries), (running, queue.running_text))
            self._name(turn, [key for key, text in listed if text == turn.text])
        if running and running != self._foreign.id:
            self.end_foreign()
        if running.startswith(FALLBACK_PREFIX) and running not in self._taken:
            self._taken.append(running)
            self._foreign = ForeignTurn(running, queue.running_text)
            self._run.turns.foreign = running
            self._run.reports.add(
                ForeignTurnEvent(ForeignTurn(running, queue.running_text, "", True))
            )

    def on_news(self, news: SessionNotification) -> None:
        update = news.update
        if update.kind != "turn_completed" or news.session_id != self._run.session_id:
            return
        if update.usage is not None:
            self._run.meter.add_tokens(_spend(update.usage))
            self._run.reports.add(self._run.meter.event)
        if update.prompt_id == self._foreign.id:
            self.end_foreign()

    def end_foreign(self) -> None:
        if self._foreign.id:
            self._run.reports.add(ForeignTurnEvent(self._foreign))
            self._foreign, self._run.turns.foreign = ForeignTurn(), ""

    def _name(self, turn: AcpTurn, candidates: list[str]) -> None:
        """Give `turn` the first of these ids that no other turn has."""
        for key in candidates:
            if key and key not in self._taken and not key.startswith(FALLBACK_PREFIX):
                turn.agent_id = key
                self._taken.append(key)
                return


def _spend(usage: object) -> Spend:
    """Convert Grok's counts, whose input includes what was read from the cache."""
    names = ("input", "output", "reasoning", "cachedRead", "cacheCreation")
    sent, output, reasoning, read, written = (dig_number(usage, f"{n}Tokens") or 0 for n in names)
    return Spend(max(0, sent - read), output, reasoning, read, written)
