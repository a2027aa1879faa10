"""Extra facts for the list's rows: the next step, and a local one's summary and collisions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace

import trio

from actors import Latest
from craze.errors import Failure
from craze.fleet.listing.feed import Feed
from craze.fleet.listing.items import CollisionNote, ListItem
from craze.fleet.next_step import NextStep
from craze.fleet.next_step_finder import NextStepFinder
from craze.fleet.remote_steps import RemoteStep, remote_steps
from craze.fleet.summaries import read_summaries
from craze.store.ci_records import PullState
from craze.system.terminal_text import row_text
from craze.workspace.collisions import Collision, CollisionFinder
from protocol.frozen import frozen

_POLL_SECONDS = 1
_REMOTE_SECONDS = 60
_GATHER_SECONDS = 0.05
_NAME_CELLS = 28
_MEASURED_AT_ONCE = 2


@frozen(kw_only=True)
class _Facts:
    steps: Mapping[str, tuple[NextStep, PullState | None]] = field(default_factory=dict)
    remote: Mapping[tuple[str, str], RemoteStep] = field(default_factory=dict)
    """By machine and session."""
    summaries: Mapping[str, str] = field(default_factory=dict)
    collisions: Sequence[Collision] = ()


class Annotations:
    """Polls the stores for those facts while the list is shown, since no host announces them."""

    def __init__(self, feed: Feed, selected: Callable[[], ListItem | None]) -> None:
        self._feed, self._selected = feed, selected
        self._collisions, self._steps = CollisionFinder(), NextStepFinder()
        self.known = Latest(_Facts())

    async def follow_summaries(self) -> None:
        while True:
            rows, summaries = self._feed.local_rows, {}
            with suppress(Failure):
                summaries = await trio.to_thread.run_sync(
                    read_summaries, rows, abandon_on_cancel=True
                )
            collisions = await self._collisions.find(row.session_id for row in rows)
            self._publish(replace(self.known.value, summaries=summaries, collisions=collisions))
            await trio.sleep(_POLL_SECONDS)

    async def follow_steps(self) -> None:
        async with trio.open_nursery() as tasks:
            tasks.start_soon(self._follow_local_steps)
            for name in filter(None, self._feed.machines):
                tasks.start_soon(self._follow_remote_steps, name)

    async def _follow_local_steps(self) -> None:
        """Keep the next steps current. Worktrees are measured a few at a time, the selected first.

        An edit by hand changes no record. So the selected row is also measured when the cursor
        comes to it, when the list is shown, and after `Feed.refresh_now`.
        """
        looked_at = None
        while True:
            items, current = self._feed.items.value, self._selected()
            selected = current.session_id if current and not current.machine else ""
            if looked_at != (selected, self._feed.refreshes):
                looked_at = selected, self._feed.refreshes
                self._steps.forget(selected)
            local = [item for item in items if not item.machine]
            await self._steps.read_records({item.session_id: bool(item.host_id) for item in local})
            self._publish_steps(local)
            if due := sorted(self._steps.unmeasured(), key=lambda each: each != selected):
                await self._steps.measure(due[:_MEASURED_AT_ONCE], at_once=_MEASURED_AT_ONCE)
                continue
            await trio.sleep(_GATHER_SECONDS)
            with trio.move_on_after(_POLL_SECONDS):
                await self._wait_for_new_states(items)

    async def _follow_remote_steps(self, name: str) -> None:
        """Ask another machine for its rows' steps whenever one of those rows changes state."""

        def states() -> dict[str, tuple[str, bool]]:
            items = (each for each in self._feed.items.value if each.machine == name)
            return {each.session_id: (each.state, each.is_busy) for each in items}

        while True:
            seen, refreshes = states(), self._feed.refreshes
            with suppress(Failure), trio.move_on_after(_REMOTE_SECONDS):  # The list says why.
                is_busy = {each: busy for each, (_, busy) in seen.items()}
                steps = await remote_steps(self._feed.machines[name], is_busy) if seen else {}
                new, known = {(name, each): step for each, step in steps.items()}, self.known.value
                self._publish(replace(known, remote={**known.remote, **new}))
            with trio.move_on_after(_REMOTE_SECONDS):
                while (states(), self._feed.refreshes) == (seen, refreshes):
                    with trio.move_on_after(_POLL_SECONDS):
                        await self._wait_for_new_states(self._feed.items.value)

    def apply_to(self, items: tuple[ListItem, ...]) -> list[ListItem]:
        """Return `items` with the latest facts filled in."""
        known = self.known.value
        names = {
            item.session_id: row_text(item.name, _NAME_CELLS) for item in items if not item.machine
        }
        worst_first = sorted(known.collisions, key=lambda each: each.merge == "clean")

        def annotated(item: ListItem) -> ListItem:
            own = item.session_id
            notes = tuple(
                CollisionNote(
                    each.described(own, names.get(each.other(own), "")), each.merge == "clean"
                )
                for each in worst_first
                if own in each.sessions
            )
            step, pull = known.steps.get(own, (item.next, None))
            summary = known.summaries.get(own, "")
            return replace(item, summary=summary, collisions=notes, next=step, pull=pull)

        def with_remote_step(item: ListItem) -> ListItem:
            step = known.remote.get((item.machine, item.session_id))
            return replace(item, next=step.next, pull=step.pull) if step else item

        return [with_remote_step(item) if item.machine else annotated(item) for item in items]

    async def _wait_for_new_states(self, seen: Sequence[ListItem]) -> None:
        """Wait until a row's state changes. Its other changes have no bearing on its next step."""

        def states(items: Sequence[ListItem]) -> list[tuple[str, str]]:
            return [(item.key, item.state) for item in items]

        await self._feed.items.wait_for(lambda items: states(items) != states(seen))

    def _publish_steps(self, items: Sequence[ListItem]) -> None:
        steps = {
            item.session_id: (
                self._steps.step_of(item.session_id, is_busy=item.is_busy),
                self._steps.pull_of(item.session_id),
            )
            for item in items
        }
        self._publish(replace(self.known.value, steps=steps))

    def _publish(self, facts: _Facts) -> None:
        if facts != self.known.value:
            self.known.publish(facts)
