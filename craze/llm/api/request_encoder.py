"""A conversation as request bytes. They are kept, so a step encodes only what it added."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from craze.llm.api.content import fitted, with_ids
from craze.llm.api.interface import ApiTarget
from craze.llm.api.messages import ChatMessage
from protocol import json_text


class RequestEncoder(NamedTuple):
    """How an API writes a history: in runs of neighbouring messages that are on one side."""

    member: str
    sides: Mapping[str, str]
    """For each role."""
    encode: Callable[[ApiTarget, ChatMessage], bytes]
    join: Callable[[str, Sequence[bytes]], bytes]
    needs_distinct_ids: bool


def body(
    spelling: RequestEncoder,
    target: ApiTarget,
    settings: Mapping[str, object],
    messages: Sequence[ChatMessage],
    opening: Sequence[bytes] = (),
) -> bytes:
    """The settings that are not None, then the history: each request starts with the one before."""
    memo, key = messages[0].memo, (target.driver, target.origin, target.vision)
    if not isinstance(history := memo.get(key), _History):
        memo.clear()
        history = memo[key] = _History(messages[0])
    head = json_text.dumps({name: value for name, value in settings.items() if value is not None})
    runs = [*opening, *history.runs(spelling, target, messages[1:])] or [b""]
    runs[0] = b'%b,"%b":[%b' % (head[:-1], spelling.member.encode(), runs[0])
    runs[-1] += b"]}"
    return b",".join(runs)


class _History:
    """The messages of the last request, and their bytes."""

    def __init__(self, first: ChatMessage) -> None:
        # A copy, since the original holds this: a cycle would outlive a compaction by long.
        self._first = replace(first)
        self._messages: list[ChatMessage] = []
        self._runs: list[bytes] = []
        self._starts: list[int] = []
        self._first_uses: dict[str, int] = {}

    def runs(
        self, spelling: RequestEncoder, target: ApiTarget, later: Sequence[ChatMessage]
    ) -> list[bytes]:
        shared = self._keep_shared([self._first, *later])
        # The last run is redone, because the new messages may go on with it.
        kept = max(bisect_left(self._starts, shared) - 1, 0)
        start = self._starts[kept] if kept else 0
        del self._runs[kept:], self._starts[kept:]
        for side, grouped in groupby(self._encoded(spelling, target, start), lambda each: each[0]):
            _, positions, parts = zip(*grouped, strict=True)
            self._starts.append(positions[0])
            self._runs.append(spelling.join(side, parts))
        return self._runs

    def _keep_shared(self, messages: list[ChatMessage]) -> int:
        """Take on `messages`, and say how many of them the last request began with."""
        shared = len(self._messages)
        if messages[:shared] != self._messages:  # That one was a side question, or it failed.
            pairs = enumerate(zip(messages, self._messages, strict=False))
            shared = next((n for n, (new, old) in pairs if new is not old), len(messages))
            self._first_uses = {i: n for i, n in self._first_uses.items() if n < shared}
        self._messages = messages
        for position, message in enumerate(messages[shared:], shared):
            for call in message.calls:
                self._first_uses.setdefault(call.id, position)
        return shared

    def _encoded(
        self, spelling: RequestEncoder, target: ApiTarget, start: int
    ) -> Iterator[tuple[str, int, bytes]]:
        for position, whole in enumerate(self._messages[start:], start):
            message = fitted(whole, target)
            if spelling.needs_distinct_ids:
                message = with_ids(message, self._new_ids(position - (message.role == "tool")))
            if message.content and (data := spelling.encode(target, message)):
                yield spelling.sides[message.role], position, data

    def _new_ids(self, position: int) -> Mapping[str, str]:
        """Some servers number each step's calls afresh, and others refuse a repeated id."""
        ids = (call.id for call in self._messages[position].calls)
        return {each: f"{each}_{position}" for each in ids if self._first_uses[each] < position}
