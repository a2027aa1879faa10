"""A model forge whose branches are in a real repository, and a colleague who works on them."""

import subprocess

from tests.simulation.forge.pull_model import PullForge
from tests.support.repository import git
from tests.support.scripted_host import NEW_YEAR


class GitForge(PullForge):
    def __init__(self, tasks, bare):
        super().__init__(tasks)
        self.bare = bare

    def tip(self, branch):
        ref = self.bare / "refs/heads" / branch
        return ref.read_text().strip() if ref.exists() else ""

    def set_ref(self, name, commit):
        (self.bare / name).parent.mkdir(parents=True, exist_ok=True)
        (self.bare / name).write_text(commit)


class Colleague:
    """`commits` and `words` are theirs, and `states` are those that they gave the pull request."""

    def __init__(self, rng, forge, branch):
        self._rng, self._forge, self._branch = rng, forge, branch
        self.commits, self.words, self.states = [], [], []

    def act(self):
        if self._forge.pulls[1:]:
            return
        pull = self._forge.pull()
        match pull and pull.display_state:
            case "open":
                acts = [self.push, self.push, self.edit, self.edit, self.close, self.merge]
                self._rng.choice(acts)()
            case "closed":
                self._rng.choice([self.reopen, self.reopen, self.push])()
            case None if self._forge.tip(self._branch):
                self.push()

    def push(self):
        """A commit to the file `shared` may conflict."""
        name = self._rng.name("theirs-")
        script = (
            f"commit refs/heads/{self._branch}\n"
            f"committer Bo <bo@example.invalid> {NEW_YEAR} +0000\n"
            f"data 0\nfrom {self._forge.tip(self._branch)}\n"
            f"M 644 inline {self._rng.choice([name, 'shared'])}\ndata <<.\n{name}\n.\n"
        )
        importing = ["git", "fast-import", "--quiet"]
        subprocess.run(importing, cwd=self._forge.bare, input=script.encode(), check=True)
        self.commits.append(self._forge.tip(self._branch))

    def edit(self):
        """At the top, or inside a section that craze wrote."""
        body, words = self._forge.pull().body, self._rng.name("(words ") + ")"
        at = self._rng.choice([0, body.index("### Files")])
        self._forge.change_pull(body=f"{body[:at]}{words}\r\n{body[at:]}")
        self.words.append(words)

    def reopen(self):
        self._forge.change_pull(state="open")
        self.states.append("open")

    def close(self, merged_at=""):
        self._forge.change_pull(state="closed", merged_at=merged_at)
        pull = self._forge.pull()
        self._forge.set_ref(f"refs/pull/{pull.number}/head", pull.head.sha)
        self.states.append(pull.display_state)

    def merge(self):
        """By a squash or by a merge commit. The branch may be deleted."""
        forge, head = self._forge, self._forge.tip(self._branch)
        parents = self._rng.choice([["-pmain"], ["-pmain", f"-p{head}"]])
        merged = git(forge.bare, "commit-tree", f"{head}^{{tree}}", *parents, "-mMerged")
        forge.set_ref("refs/heads/main", merged)
        self.close(merged_at="just now")
        if self._rng.chance(0.6):
            (forge.bare / "refs/heads" / self._branch).unlink()
            self.commits.clear()
