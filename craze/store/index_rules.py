"""A row of the session index, and the rules for changing the rows. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from craze.system.terminal_text import clean_title, row_text
from protocol.codec import leftovers, member
from protocol.control.launch import LaunchSpec
from protocol.control.settings import Spend
from protocol.frozen import frozen
from protocol.times import Time, format_time, parse_time

TitleSource: TypeAlias = Literal["prompt", "agent", "user"]


LEFT_BEHIND = "left-in-an-earlier-job"
"""In place of the agent's own id, in a row whose conversation only the journals have."""


@frozen(kw_only=True)
class Unattended:
    """Marks a session that was started for a script or another agent, with its settings."""

    mode: str = member("", always=True)
    permission_mode: str = member("bypass", always=True)
    model: str = member("", always=True)
    effort: str = member("", always=True)
    unknown: Mapping[str, object] = leftovers()


@frozen(kw_only=True)
class IndexRow:
    """One of the agent's own sessions. If a load changes the agent's id, a row is added."""

    session_id: str
    provider: str
    cwd: str
    title: str = member("", always=True)
    pinned: bool = member(False, always=True)
    craze_id: str = ""
    created_at: Time = ""
    updated_at: Time
    unattended: Unattended | None = None
    launch: LaunchSpec | None = None
    incarnation: str = ""
    """The id of the session's latest run, which names its latest journal."""
    worktree: str = ""
    """The name of the worktree that it owns."""
    moved_from: str = ""
    """The directory that it was moved from, if the agent's session began there."""
    spent: Spend | None = None
    """The last totals that its agent reported."""
    unknown: Mapping[str, object] = leftovers()

    @property
    def key(self) -> tuple[str, str]:
        """The provider, and the provider's own id for the session."""
        return self.provider, self.session_id

    @property
    def slot(self) -> tuple[str, str, str]:
        """What makes a row unique. `key` does not, since some agents count their ids from 1."""
        return *self.key, self.craze_id

    @property
    def id(self) -> str:
        """The id that loads the session: its craze id, or `provider:id` if it has none yet."""
        return self.craze_id or f"{self.provider}:{self.session_id}"

    def is_called(self, name: str) -> bool:
        """Whether `name` is its title, or the name of its worktree."""
        return name in (self.title, self.worktree)

    @property
    def updated(self) -> float:
        return parse_time(self.updated_at)

    @property
    def background_launch(self) -> LaunchSpec:
        """What a load asks for if no terminal attaches: that an unattended session stays so."""
        return LaunchSpec(unattended=self.unattended is not None)

    @property
    def saved_launch(self) -> LaunchSpec:
        """The settings that a load restores."""
        if self.launch or not self.unattended:
            return replace(self.launch or LaunchSpec(), provider=self.provider)
        return LaunchSpec(
            provider=self.provider,
            model=self.unattended.model,
            effort=self.unattended.effort,
            mode=self.unattended.mode,
            permission_mode="bypass" if self.unattended.permission_mode == "bypass" else "prompt",
            unattended=True,
        )


def newest_first(rows: Sequence[IndexRow]) -> list[IndexRow]:
    """Sort rows that are in file order by their last update. On a tie, the later line wins."""
    return sorted(rows, key=lambda row: row.updated)[::-1]


def merged(rows: Sequence[IndexRow], update: IndexRow, title_source: TitleSource) -> IndexRow:
    """The row to write, given the session's saved `rows` and the `update` from its host."""
    same_key = next((row for row in rows if _is_same_row(row, update)), None)
    craze_id = (same_key.craze_id if same_key else "") or update.craze_id
    family = [row for row in rows if row is same_key or (craze_id and row.craze_id == craze_id)]
    if not family:
        first = replace(
            update, title="", created_at=update.updated_at, unattended=_unattended_of(update.launch)
        )
        return retitled(first, update.title, title_source)
    latest = newest_first(family)[0]
    row = replace(
        latest,
        provider=update.provider,
        session_id=update.session_id,
        cwd=update.cwd,
        craze_id=craze_id,
        updated_at=_newest_time(update, latest),
        launch=update.launch or latest.launch,
        incarnation=update.incarnation or latest.incarnation,
        worktree=update.worktree or latest.worktree,
        moved_from=latest.moved_from if latest.key == update.key else "",
        spent=update.spent or latest.spent,
        unknown={**(same_key.unknown if same_key else {}), **latest.unknown},
    )
    return retitled(row, update.title, title_source)


def retitled(row: IndexRow, text: str, source: TitleSource) -> IndexRow:
    """Give `row` a title, if its `source` outranks the present one.

    A prompt only fills an empty title. The user's title is pinned, and an agent's cannot replace
    it.
    """
    title = clean_title(row_text(text, 1000) if source == "prompt" else text)
    wins = {"prompt": not row.title, "agent": not row.pinned, "user": True}[source]
    if not (title and wins):
        return row
    return replace(row, title=title, pinned=row.pinned or source == "user")


def _newest_time(update: IndexRow, latest: IndexRow) -> Time:
    """A time that makes `update` the session's newest row, even if the clock was set back.

    Two rows get different times, since a restore or a rename can change their order in the file.
    """
    if update.updated > latest.updated:
        return update.updated_at
    return latest.updated_at if update.key == latest.key else format_time(latest.updated + 0.001)


def _is_same_row(one: IndexRow, other: IndexRow) -> bool:
    return one.key == other.key and len({one.craze_id, other.craze_id} - {""}) < 2


def _unattended_of(launch: LaunchSpec | None) -> Unattended | None:
    if launch is None or not launch.unattended:
        return None
    return Unattended(
        mode=launch.mode,
        permission_mode="prompt" if launch.asks_permission else "bypass",
        model=launch.model,
        effort=launch.effort,
    )
