"""The transcript after a load, on real hosts."""

import json

import pytest
import trio

from craze.client.connection import open_connection
from craze.client.find import running_sessions
from craze.client.transport import socket_dialer
from protocol.control.queries import Attach, Cursor, GetSnapshot

FAKE = '[agents.fake]\ncommand = ["craze-fake-agent"]\n'
ECHO = '[agents.shell]\ncommand = ["echo"]\nprotocol = "text"\n'


@pytest.fixture
def world(world, monkeypatch):
    """Hosts that the test's own process spawns are the world's too."""
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(world.workspace)
    return world


class Loads:
    """A session that is stopped after each prompt, so that the next one loads it."""

    def __init__(self, world, craze, provider):
        self._world, self._craze = world, craze
        done = world.run("craze", "new", "--wait", "--json", "--provider", provider, "one")
        self.id = json.loads(done.stdout)["session"]
        self._stop()

    def send(self, text):
        """The entries that a client is given, and the new journal."""
        before = self.journals()
        done = self._world.run("craze", "send", "--wait", self.id, text)
        assert done.returncode == 0, done.stdout + done.stderr
        entries = trio.run(self._shown)
        self.logged = self._craze("logs", self.id)
        self._stop()
        return entries, "".join(path.read_text() for path in self.journals() - before)

    def journals(self):
        return set(self._world.craze_home.glob("journal/*/*.jsonl"))

    async def _shown(self):
        (host,) = running_sessions()
        async with open_connection(socket_dialer(host.socket)) as connection:
            await connection.hello("test")
            start = Cursor(host.incarnation, 0)
            attached = await connection.call(Attach(start, session_id=self.id))
            snapshot = (await connection.call(GetSnapshot(session_id=self.id))).snapshot
        self.refused = attached.reset
        assert snapshot.local == 0
        return [entry.text for entry in snapshot.main.entries]

    def _stop(self):
        self._craze("stop", self.id)
        self._world.wait_for_no_processes("serve")


def said(*prompts):
    return [text for prompt in prompts for text in (prompt, f"echo: {prompt}")]


@pytest.mark.long
def test_history_is_stored_once_and_comes_from_the_agent_only_without_journals(world, craze):
    world.config(FAKE)
    session = Loads(world, craze, "fake")
    (first,) = session.journals()
    first.rename(first.with_name(f"2999{first.name[4:]}"))  # The clock is set back.
    entries, journal = session.send("two")
    assert entries == [*said("one"), "restored", *said("two")]
    assert "echo: one" not in journal
    assert session.refused == "journal_gap"  # No event has the history, so a snapshot comes.
    whole = session.logged
    assert [line[7:] for line in whole.splitlines()] == entries

    world.config(f"journal = false\n{FAKE}")
    assert session.send("three") == ([*said("one", "two"), "restored", *said("three")], "")
    assert session.logged == f"{whole}note   restored\nuser   three\nagent  echo: three\n"

    world.config(FAKE)
    entries, journal = session.send("four")
    assert entries == [*said("one", "two", "three"), "restored", *said("four")]
    assert "echo: one" not in journal

    for path in session.journals():
        path.unlink()
    assert session.send("five")[1].count("echo: one") == 1
    entries, journal = session.send("six")
    assert entries == [*said("one", "two", "three", "four", "five"), "restored", *said("six")]
    assert "echo: one" not in journal


def test_a_line_adapter_has_its_history_too(world, craze):
    world.config(ECHO)
    entries, _ = Loads(world, craze, "shell").send("two")
    assert [text.strip() for text in entries[:2] + entries[-2:]] == ["one", "one", "two", "two"]
