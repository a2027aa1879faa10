"""`craze land`, onto a branch that has moved on, in a checkout with the user's own edits."""

import json

from craze.store.landings import intended_landing
from tests.soak import checks
from tests.soak.work import Work
from tests.support.repository import commit, git, repository, write
from tests.tasks.landing_shop import IDENTITY

MINE = {"edited": "mine\n", "staged": "mine\n", "untracked": "mine\n"}
MY_STATUS = "M edited\nM  staged\n?? untracked"
WHOLE = "M\ta\nD\tgone\nA\tnew"


class Landing:
    """A session whose work is ready to land, in a repository of its own."""

    def __init__(self, machine):
        self.machine, self.root = machine, machine.world.root / machine.tagged()
        (machine.world.home / ".gitconfig").write_text(IDENTITY)
        repository(self.root, dict.fromkeys(("a", "gone", "edited", "staged"), "first\n"))
        task = machine.tagged("sh echo landed > a; echo landed > new; rm gone")
        done = machine.run("new", "--dir", self.root, "--wait", "--json", task, "--worktree")
        assert done.returncode == 0, done.stderr
        self.session = json.loads(done.stdout)["session"]
        self.old = commit(self.root, {"later": "first\n"})
        write(self.root, MINE)
        git(self.root, "add", "staged")

    def has_landed(self):
        """The target must be untouched, or have the whole change."""
        if (tip := git(self.root, "rev-parse", "main")) == self.old:
            return False
        assert git(self.root, "diff", "--name-status", self.old, tip) == WHOLE, "a part landed"
        assert git(self.root, "rev-parse", f"{tip}~") == self.old, "it took more than one step"
        return True

    def check_checkout(self):
        assert git(self.root, "status", "--short") == MY_STATUS, "the checkout differs"
        assert {name: (self.root / name).read_text() for name in MINE} == MINE, "an edit was lost"


def land(machine, dice, _role):
    landing = Landing(machine)
    session, flags = landing.session, dice.choice(([], ["--no-squash"]))
    words = "land", session, "--check", "test -e later", *flags
    command = machine.start(*words)

    def finish(_role):
        landing.has_landed()
        checks.no_command_hangs(machine)
        checks.no_orphan(machine)  # A git that moves the target outlives the landing.
        checks.hosts_settle(machine)
        assert landing.has_landed() or command.process.returncode, "it only claimed to land"
        landing.check_checkout()
        again = machine.run(*words)
        assert again.returncode == 0, again.stdout + again.stderr
        assert landing.has_landed(), "the second landing only claimed to land"
        landing.check_checkout()

    step = dice.choice(("committing", "merging", "checking"))
    stages = (lambda: step in command.stderr, lambda: intended_landing(session))
    return Work(dice.choice(stages), session, finish, longest_delay=0.1)
