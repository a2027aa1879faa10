"""A machine with a clone and a runner, as tests drive it. Its forge is a mock or a real one."""

import json
import re

from tests.support.stored_files import files_with
from tests.support.waiting import wait_until

QUICK = ("--poll-interval", "200ms")


class RunnerMachine:
    def __init__(self, world, forge):
        self.world, self.forge = world, forge
        forge.clone(world.workspace)

    def connect(self, *flags, url=None, provider="demo"):
        forge = self.forge
        address = "--forge", forge.kind, "--url", url or forge.url, "--repo", forge.repo
        done = self.craze(
            "runner", "connect", *address, f"--provider={provider}", *flags, stdin=forge.token
        )
        assert done.returncode == 0, done.stderr
        return done

    def craze(self, *words, **options):
        return self.world.run("craze", *words, **options)

    def json(self, *words, **options):
        done = self.craze(*words, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def start(self, *flags, env=None):
        self.runner = self.world.start("craze", "runner", "start", *QUICK, *flags, env=env)
        return self.runner

    def assign(self, body, title="Do a thing"):
        number = self.forge.open_issue("member", title, body)
        self.forge.label("member", number)
        return number

    def until(self, condition, what):
        def told():
            return f"{what}; the runner said:\n{self.runner.stderr}"

        return wait_until(condition, told, within=180)  # One wait can span a whole assignment.

    def post(self, number, containing):
        def found():
            return next((each for each in self.forge.posts(number) if containing in each), None)

        return self.until(found, f"a comment with {containing!r} among {self.forge.posts(number)}")

    def prompts(self):
        """All that any session of this machine was given."""
        journals = sorted(self.world.craze_home.glob("journal/*/*.jsonl"), key=lambda p: p.name)
        lines = (line for path in journals for line in path.read_bytes().split(b"\n")[:-1])
        return [json.loads(line)["text"] for line in lines if b'"type":"prompt"' in line]

    def files_with(self, secret):
        return [path.name for path in files_with(secret, self.world.home, self.world.root)]


def pushed_in(post):
    return re.search(r"Pushed (\w+) to", post)[1]
