"""Chunks of text: an agent's words and thoughts, and in a replay the user's prompts too."""

from craze.agents.acp.run import AcpRun
from protocol.acp.updates import MESSAGE, USER, Chunk
from protocol.control.events import TextEvent, ThoughtEvent, UserEvent
from protocol.text import MIB, truncate_bytes

_EXPANSIONS = ('<command name="', '<skill name="')


class Speech:
    def __init__(self, talk: AcpRun) -> None:
        self._talk, self._outbox, self._turns = talk, talk.outbox, talk.turns
        self.replaying = False
        self.banner = ""
        """A greeting that the agent will send as if it were an answer."""
        self._last: tuple[object, ...] = ()
        self._last_id: object = None
        self._prompt: list[str] = []

    @property
    def inspects_chunks(self) -> bool:
        """Whether it matters where one chunk ends and the next begins."""
        return bool(self.replaying or self.banner or self._turns.quirks.mode_marker)

    def hear(self, chunk: Chunk, agent: str) -> None:
        _, kind, text, message_id = chunk
        if not text or self._is_no_speech(kind, text):
            return
        run = (kind, agent, self._turns.current)
        new_message = message_id != self._last_id
        if self._prompt and (
            kind != USER or new_message or self._turns.quirks.replays_whole_prompts
        ):
            self.pause()
        if kind != USER:
            text = f"\n\n{text}" if new_message and run == self._last else text
            self._outbox.stream(TextEvent if kind == MESSAGE else ThoughtEvent, text, agent)
            self._turns.hear(text)
        elif agent:
            self._outbox.add(UserEvent(truncate_bytes(text, MIB), agent=agent))
        elif self.replaying and not (self._prompt and text.startswith(_EXPANSIONS)):
            self._prompt.append(text)
        self._last, self._last_id = run, message_id

    def pause(self) -> None:
        """Something else has happened, so a replayed prompt is whole."""
        if self._prompt:
            self._outbox.add(UserEvent(truncate_bytes("".join(self._prompt), MIB)))
            self._prompt.clear()
        self._last = ()

    def _is_no_speech(self, kind: str, text: str) -> bool:
        quirks = self._turns.quirks
        if text == self.banner:
            self.banner = ""
            return True
        if quirks.mode_marker and kind == MESSAGE and text.startswith(quirks.mode_marker):
            mode = text.removeprefix(quirks.mode_marker).strip()
            if any(offered.id == mode for offered in self._talk.settings.modes):
                self._talk.settings.set_mode(mode)
                self._talk.controls.publish()
                return True
        return self.replaying and text.startswith(quirks.replay_noise)
