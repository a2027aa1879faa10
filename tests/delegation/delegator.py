"""A world whose default provider is the fake agent, and a script's view of it."""

import json

import psutil
import trio

from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.store.registry import live_hosts
from protocol.control.commands import Stop
from protocol.control.queries import GetSnapshot
from tests.support.waiting import wait_until


class Delegator:
    """It has one session at a time. Looking at that costs no process."""

    def __init__(self, world):
        self.world, self.short = world, ""
        self._prompts = world.root / "prompts"
        world.env["CRAZE_FAKE_DUMP_PROMPTS"] = str(self._prompts)
        self.configure()

    def configure(self, script="echo", settings=""):
        agent = f'command = ["craze-fake-agent", "-script", "{script}"]'
        self.world.config(f'provider = "fake"\n{settings}\n[agents.fake]\n{agent}\n')

    def json(self, *words, exits=0, **options):
        return read(self.world.run("craze", *words, "--json", **options), exits)

    def new(self, *words, **options):
        result = self.json("new", "--wait", *words, **options)
        self.short = result["short"]
        return result

    def send(self, *words, **options):
        return self.json("send", self.short, "--wait", *words, **options)

    def start(self, *words, **options):
        return self.world.start("craze", *words, "--json", **options)

    def start_new(self, *words, **options):
        """Returns once the agent has the prompt."""
        command = self.start("new", "--wait", *words, **options)
        wait_until(lambda: self.prompts, "the agent to get the prompt")
        self.short = self.entry.craze_session_id[-8:]
        return command

    @property
    def prompts(self):
        """All that any agent was sent."""
        lines = self._prompts.read_text().split("\n")[:-1] if self._prompts.exists() else []
        return [json.loads(line)[0]["text"] for line in lines]

    @property
    def entry(self):
        [entry] = live_hosts()
        return entry

    @property
    def host(self):
        return psutil.Process(self.entry.pid)

    @property
    def journal(self):
        [path] = self.world.home.rglob(f"*{self.entry.incarnation}*")
        return path

    def stop(self):
        self.call(Stop())
        self.world.wait_for_no_processes("serve")

    def kill_host(self):
        self.host.kill()
        wait_until(lambda: not live_hosts(), "the host to die")

    def visit(self, job):
        """Run `job(session)` as a client of the host."""

        async def main():
            async with open_session(socket_dialer(self.entry.socket), "test") as session:
                return await job(session)

        return trio.run(main)

    def call(self, call):
        return self.visit(lambda session: session.call(call))

    @property
    def snapshot(self):
        return self.call(GetSnapshot()).snapshot

    def wait_for_text(self, text):
        def said():
            return next((e.text for e in self.snapshot.main.entries if text in e.text), None)

        return wait_until(said, f"{text!r} in the transcript")

    def wait_for_clients(self, count):
        async def attached(session):
            return session.row.attached

        wait_until(lambda: self.visit(attached) == count, f"{count} attached clients")


def read(done, exits):
    assert done.returncode == exits, done.stdout + done.stderr
    return json.loads(done.stdout)
