"""A repository whose tasks are left to the hub. The agent is the fake one, and all else is real."""

import json
from contextlib import suppress

import psutil

from tests.support.repository import git, repository
from tests.support.waiting import wait_until


class NightShop:
    def __init__(self, world, config=""):
        self.world, self.root = world, world.workspace
        self.runs = world.root / "runs"
        self.runs.touch()
        (world.home / ".gitconfig").write_text("[user]\nname = T\nemail = t@example.invalid\n")
        world.config(f'provider = "demo"\n{config}\n')
        world.env["CRAZE_FAKE_SCRIPT"] = "echo"
        repository(self.root, {"README": "shop\n"})

    def craze(self, *words, code=0, **options):
        done = self.world.run("craze", *words, **options)
        assert done.returncode == code, done.stdout + done.stderr + self.logs()
        return done.stdout + done.stderr

    def new(self, *words, **options):
        done = self.world.run("craze", "new", "--json", *words, **options)
        assert done.returncode == 0, done.stdout + done.stderr + self.logs()
        session = json.loads(done.stdout)["session"]
        return session if isinstance(session, str) else session["sessionId"]

    def info(self, session):
        return json.loads(self.world.run("craze", "info", "--json", session).stdout)

    def states(self):
        listed = json.loads(self.world.run("craze", "ps", "--all", "--json").stdout)["sessions"]
        return {each["name"]: each["state"] for each in listed}

    def has_run(self):
        return self.runs.read_text().split()

    def landed(self):
        """The subjects of main's commits, oldest first, without the shop's own."""
        return git(self.root, "log", "--reverse", "--format=%s", "main").splitlines()[1:]

    def kill(self, containing=""):
        """Kill the processes of this world. All are stopped first, so none sees another die."""

        def none_left():
            found = self.world.processes(containing)
            for end in ("suspend", "kill"):
                for process in found:
                    with suppress(psutil.NoSuchProcess):
                        getattr(process, end)()
            return not found

        wait_until(none_left, "the processes to end")

    def logs(self):
        return "".join(path.read_text() for path in self.world.home.glob("**/hub*.log"))
