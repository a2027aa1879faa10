"""A session lasts until it is purged, while processes save, rename, delete, restore and purge it.

The index, its migration, the claims, the registry, `identities.db` and the commands are real. A
host is a model around the real load and save, and there are no worktrees.
"""

import math
import os
from collections import Counter
from contextlib import suppress
from functools import partial
from unittest.mock import patch

from craze.errors import Failure
from craze.fleet import deletion, purge
from craze.fleet.sessions import read_fleet
from craze.host.index_row import row_for
from craze.store import index
from craze.store.claims import claim_session
from craze.store.journal_lines import DiagNote, JournalHeader, PromptNote, SessionNote
from craze.store.paths import index_path, journal_dir
from craze.store.registry import HostEntry, register_host
from craze.store.session_metadata import save_parent_and_labels
from protocol.codec import encode
from protocol.control.spawn import HostRequest
from protocol.times import format_time
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.store.lockstep import Lockstep
from tests.simulation.store.possible_values import PossibleValues

_DAY = 86400
_PURGE_AFTER = _DAY / 2
_NEVER = math.inf


class _Session:
    """What users have been told of one session."""

    def __init__(self, name):
        self.id, self.agents_id, self.journals = f"session-{name}", f"agent-{name}", []
        self.title, self.saved = PossibleValues("a prompt"), PossibleValues((self.agents_id, name))
        self.deleted_at = PossibleValues(_NEVER)
        self.host, self.must_stop, self.removers = None, False, 0
        self.is_condemned = self.purge_began = self.is_purged = False


class _Home:
    def __init__(self, rng, folder):
        self.rng, self.cwd, self.world = rng, str(folder), Lockstep(rng)
        self.folder, self.seen = folder, Counter()
        self.sessions = [_Session(rng.name("")) for _ in range(rng.few(1, 4) + rng.chance(0.5))]

    def furnish(self, *, is_old):
        for session in self.sessions:
            [(_, incarnation)] = session.saved
            self._save(session, incarnation)
            self._write_journal(session, incarnation)
            save_parent_and_labels(session.id, "", ["kept"])
            if self.rng.chance(0.4):
                self.delete(session)
        self.world.sleep(_DAY)
        if is_old:  # The first release dropped rows, and could leave half a line.
            lines = index_path().read_bytes().splitlines(keepends=True)
            kept = b"".join(line for line in lines if self.rng.chance(0.5))
            index_path().write_bytes(kept + self.rng.choice([b"", b'{"sessionId":']))
            index_path().with_suffix(".state").unlink()

    def _write_journal(self, session, incarnation):
        at, run = format_time(self.world.now()), len(session.journals) + 1
        header = partial(JournalHeader, provider="fake", cwd=self.cwd, interactive=True, run=run)
        lines = [
            header(ts=at, incarnation=incarnation),
            DiagNote(kind="craze_session", fields={"crazeSessionId": session.id}),
            SessionNote(provider_session_id=session.agents_id),
            PromptNote(attempt=1, text="a prompt"),
        ]
        (folder := journal_dir(self.cwd)).mkdir(0o700, parents=True, exist_ok=True)
        path = folder / f"{incarnation}.jsonl"
        path.write_bytes(b"".join(encode(line) + b"\n" for line in lines))
        os.utime(path, (self.world.now(),) * 2)
        session.journals.append(path)

    def _save(self, session, incarnation):
        with session.saved.writing((session.agents_id, incarnation)):
            row = {"provider": "fake", "session_id": session.agents_id, "cwd": self.cwd}
            index.record_session(
                **row, craze_id=session.id, title="a prompt", incarnation=incarnation
            )

    def load(self, session):
        host = f"{int(self.rng.name('')):012x}"
        request = HostRequest(host_id=host, load=session.id)
        with claim_session(row_for(request).craze_id, host), register_host(host) as registration:
            row = row_for(request)
            assert not session.is_purged, "a purged session came back"
            assert (row.session_id, row.incarnation) in session.saved, "it went to an older row"
            entry = partial(HostEntry, pid=1, socket="", workspace=self.cwd)
            session.host, session.must_stop = host, False
            try:
                session.agents_id = self.rng.choice([row.session_id, self.rng.name("agent-")])
                registration.write(entry(host_id=host, craze_session_id=session.id))
                self._write_journal(session, incarnation := self.rng.name("run-"))
                for _ in range(self.rng.randint(1, 3)):
                    self._save(session, incarnation)
                    self.world.sleep(0 if session.must_stop else self.rng.uniform(0, 0.2))
            finally:
                session.host = None

    async def ask_host(self, host, _):
        if not (session := next((s for s in self.sessions if s.host == host.host_id), None)):
            raise Failure("the host has gone")
        assert session.removers, "purge_after stopped a running session"
        session.must_stop, self.seen["stopped"] = True, 1

    def rename(self, session):
        with session.title.writing(title := self.rng.name("title ")):
            if not index.retitle_session(session.id, title):
                raise Failure("it has no row")

    def delete(self, session):
        # To delete it again does not make its deletion any younger.
        with session.deleted_at.writing(min(self.world.now(), *session.deleted_at)):
            self._remove(session, partial(deletion.delete_sessions, on_deleted=_do_nothing))

    def restore(self, session):
        with session.deleted_at.writing(_NEVER):
            if self.world.run_async(deletion.restore_session, read_fleet().find(session.id)):
                assert not session.is_purged, "a purged session was 'restored'"
                self.seen["restored"] += 1

    def purge(self, session):
        session.is_condemned = True
        self._remove(session, partial(purge.purge_sessions, on_purged=self._purged, on_note=print))

    def purge_expired(self, _):
        expired = purge.deleted_for(fleet := read_fleet(), _PURGE_AFTER)
        self.world.run_async(purge.purge_sessions, fleet, expired, self._purged, str, print)

    def _remove(self, session, remove):
        session.removers += 1
        try:
            fleet, refusals = read_fleet(), []
            chosen = [fleet.find(session.id)]
            self.world.run_async(partial(remove, fleet, chosen, on_refused=refusals.append))
        finally:
            session.removers -= 1
        if refusals:
            raise refusals[0]

    async def purge_workspace(self, session_id, force):
        """A purge begins its work here, and there is no way back."""
        [session] = (each for each in self.sessions if each.id == session_id)
        is_expired = min(session.deleted_at) <= self.world.now() - _PURGE_AFTER
        assert not session.host, "a running session was purged"
        assert session.is_condemned or is_expired, "a restored session was purged"
        session.purge_began = True
        self.seen["expired"] += not session.is_condemned
        return []

    async def _purged(self, known, _):
        next(each for each in self.sessions if each.id == known.id).is_purged = True

    def check(self):
        listed = read_fleet().sessions
        for session in self.sessions:
            known = listed.get(session.id)
            assert not (known and session.is_purged), "a purged session came back"
            if session.purge_began:
                continue
            assert known, "a session was forgotten"
            assert known.metadata.labels == ("kept",), "its labels were lost"
            assert all(path.exists() for path in session.journals), "a journal was lost"
            row = known.rows[0]
            assert (row.session_id, row.incarnation) in session.saved, "it went to an older row"
            assert row.title in session.title, "a new title was lost"
            assert known.is_deleted in (at < _NEVER for at in session.deleted_at), (
                "a deletion or a restore was lost"
            )

    def finish_purges(self):
        for session in (each for each in self.sessions if each.purge_began):
            if not session.is_purged:
                self.seen["purged again"] += 1
                with suppress(Failure):  # The last purge may have had only its report left to do.
                    self.purge(session)
            name = f'{session.id}"'.encode()
            left = [p for p in self.folder.rglob("*.json*") if name in p.read_bytes()]
            assert not left, f"a purge did not finish: {left}"
            assert session.id not in read_fleet().all_metadata, "a purge did not finish: metadata"


async def _do_nothing(*_):
    pass


def _refusable(command, session):
    with suppress(Failure):
        command(session)


def _run(home):
    rng, world = home.rng, home.world
    home.furnish(is_old=rng.chance(0.4))
    commands = [home.load, home.rename, home.delete, home.restore, home.purge_expired] * 3
    for _ in range(rng.few(2, 12)):
        for command in rng.choices([*commands, home.purge], k=rng.randint(2, 4)):
            world.start(partial(_refusable, command, rng.choice(home.sessions)))
        world.run()
        if rng.chance(0.5):  # A look repairs the index, which the next processes must also meet.
            home.check()
        world.sleep(rng.choice([0, _DAY]))
        world.clock_error -= rng.choice([0, 0, 60])
    home.check()
    home.finish_purges()
    home.check()


def simulate_saved_sessions(seed):
    """Return a count of the rarer things that happened."""
    with simulation("saved_sessions", seed), empty_home() as folder:
        home = _Home(SeededRandom(seed), folder)
        with (
            patch.dict(os.environ, HOME=str(folder)),
            patch.object(deletion, "own_session_id", str),
            patch.object(deletion, "ask_host", home.ask_host),
            patch.object(purge, "purge_workspace", home.purge_workspace),
            home.world.standing_in(),
        ):
            _run(home)
        return home.seen
