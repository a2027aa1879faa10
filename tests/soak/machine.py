"""A machine in use: a hub, a session of the fake agent and a native one, in a git repository."""

import itertools
import json
import re
from contextlib import suppress

import psutil

from craze.store.hub_record import read_hub_record
from craze.store.index import read_index
from craze.system.processes import is_running
from tests.soak.observer import Observer, entries
from tests.support.model_server import Call, Reply
from tests.support.repository import repository
from tests.support.socket_client import SocketClient
from tests.support.waiting import wait_until
from tests.support.world import command_line
from tests.web.paired_client import Web

CONFIG = """
provider = "fake"
[agents.fake]
command = ["craze-fake-agent"]
[notifications]
enabled = false
"""
TAG = re.compile(r"(?:\"|\\n)(tag-\d+-)")
"""A prompt's own tag, in the agent's log. One that is quoted or echoed does not begin its line."""


def model(seen):
    """`sh COMMAND` on a prompt's last line is run with the tool. All else is echoed."""
    prompt = seen.texts("user")[-1]
    if seen.parts[-1].kind == "user" and (asked := re.search(r"^sh (.*)\Z", prompt, re.M)):
        return Reply("Running it.", [Call("bash", {"command": asked[1]})], thinking="Hm.")
    return Reply([f"{word} " for word in f"echo: {prompt[-200:]}".split()])


class Machine:
    def __init__(self, world, server):
        self.world, self.observer, self.web = world, Observer(world.home), Web(world)
        self.prompt_log = world.root / "prompts"
        self.commands = []
        """Those that the checks have not yet looked at."""
        self._tags = itertools.count(1)
        server.otherwise = model
        world.config(CONFIG)
        world.use_own_starter()
        world.env |= server.configure(world.craze_home, "anthropic")
        world.env["CRAZE_FAKE_DUMP_PROMPTS"] = str(self.prompt_log)
        repository(world.workspace, {"notes": "first\n"})
        self.prompt_log.touch()
        self.starter()
        self.fake, self.native = self._create("fake"), self._create("native")

    def tagged(self, verb=""):
        """A prompt like no other."""
        return f"tag-{next(self._tags)}-\n{verb}".strip()

    def times_heard(self, prompt):
        """How often the fake agent has had it, itself or as a quotation."""
        return self.prompt_log.read_text().count(prompt.split()[0])

    def times_quoted(self, prompt):
        """How often the fake agent has been told to go on with it."""
        return self.prompt_log.read_text().count(f"> {prompt.split()[0]}")

    def start(self, *words, under=()):
        """Run craze in the background, perhaps as the last words of another command."""
        self.commands.append(command := self.world.start(*under, "craze", *words))
        return command

    def run(self, *words, **options):
        return self.start(*words, **options).finish()

    def hosts(self):
        return [entry for entry in entries(self.world.home) if is_running(entry["pid"])]

    def entry(self, session):
        return next((e for e in self.hosts() if e["crazeSessionId"] == session), None)

    def host(self, session):
        return psutil.Process(self.entry(session)["pid"])

    def hub(self):
        return psutil.Process(self.hub_record().pid)

    def starter(self):
        if not self.world.starter():
            assert self.run("ps").returncode == 0
        return wait_until(self.world.starter, "a warm starter")

    def hub_record(self):
        if not ((record := read_hub_record()) and is_running(record.pid)):
            assert self.run("ps").returncode == 0
        return read_hub_record()

    def processes(self, role):
        """`host`, `hub` or `agent`, the youngest last. Agents include native's commands."""
        found = []
        for process in self.world.processes():
            with suppress(psutil.Error):
                if role_of(process) == role and not _is_between_fork_and_exec(process):
                    found.append((process.create_time(), process.pid, process))
        return [process for *_, process in sorted(found)]

    def family_of(self, session):
        """Its host and all below that."""
        with suppress(psutil.Error):
            if entry := self.entry(session):
                return [host := psutil.Process(entry["pid"]), *host.children(recursive=True)]
        return []

    def forked_for(self, caller):
        """The process that the starter has forked for a command, if there is one."""
        found = self.world.processes(" ".join(caller.args))
        return [each for each in found if each.pid != caller.pid][:1]

    def sessions(self):
        return {row.craze_id for row in read_index()}

    def load(self, session):
        with SocketClient(self.hub_record().socket) as hub:
            hub.call("session.reopen", id=session)

    def converse(self, session):
        """Cancel what is running, and then have a prompt answered."""
        with SocketClient(self.entry(session)["socket"]) as host:
            with suppress(AssertionError):
                host.call("session.cancel", sessionId=session, commandId=self._command_id())
            events = self.take_turn(host, session, text := self.tagged())
        said = "".join(event["text"] for event in events if event["type"] == "text")
        assert text in said, f"session {session} did not answer: {events}"

    def prompt(self, session, text):
        with SocketClient(self.entry(session)["socket"]) as host:
            command = {"sessionId": session, "commandId": self._command_id()}
            host.call("session.prompt", **command, mode="queue", text=text)

    def take_turn(self, host, session, text):
        """The events of a turn, however it ends."""
        attached = host.call("session.attach", sessionId=session)
        command = {"sessionId": session, "commandId": self._command_id()}
        host.call("session.prompt", **command, mode="queue", text=text)
        while not (events := _turn_of(text, host.heard)):
            host.read()
        host.call("session.detach", sessionId=session, subscription=attached["subscription"])
        return events

    def _command_id(self):
        return str(next(self._tags))

    def stop(self, session):
        if entry := self.entry(session):
            with SocketClient(entry["socket"]) as host:
                host.call("session.stop", sessionId=session, commandId="1")
            wait_until(lambda: not is_running(entry["pid"]), "the host to stop")

    def _create(self, provider):
        done = self.run("new", "--provider", provider, "--json", self.tagged())
        assert done.returncode == 0, done.stderr
        self.world.config(CONFIG)  # `new` has made the provider the default.
        return json.loads(done.stdout)["session"]["sessionId"]


def killed(process):
    """The signal takes a moment, in which the checks would take the victim for alive."""
    with suppress(psutil.NoSuchProcess):
        process.kill()
        wait_until(lambda: _has_died(process.pid), "the victim to die")
        return True


def _has_died(pid):
    """A process shows as a zombie while its other threads still hold its sockets and locks."""
    with suppress(psutil.NoSuchProcess):
        return not is_running(pid) and psutil.Process(pid).num_threads() == 1
    return True


def _is_between_fork_and_exec(process):
    """Until then a host's `git` has the host's command line, and would pass for a new host."""
    role, parent = role_of(process), process.parent()
    return role != "agent" and (not role or (parent is not None and role_of(parent) == role))


def role_of(process):
    line = command_line(process)
    if found := re.search(r"craze (serve|hub)\b", line):
        return {"serve": "host", "hub": "hub"}[found[1]]
    return "agent" if "craze-fake-agent" in line or "sleep" in line.split()[:1] else ""


def _turn_of(prompt, heard):
    """The events of the prompt's turn, once it has ended."""
    events = []
    for event in (each["params"]["event"] for each in heard if each["method"] == "event"):
        turn = event["turn"] if event["type"] == "turn" else {}
        if events or turn.get("text") == prompt:
            events.append(event)
        if events and turn.get("phase") == "ended":
            return events
    return None
