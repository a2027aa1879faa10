"""The model forge's pull requests, their checks and reviews, and the unreliable way to them."""

from dataclasses import replace

from craze.forge.errors import Rejected
from craze.forge.types import BranchTip, CheckRun, PullRequest, PullReview
from tests.simulation.forge.issue_model import ADDRESS, ForgeLink, ModelForge

FIRST_PULL = 2
"""The issue has the number before."""


class PullForge(ModelForge):
    """An open pull request follows its branch. A closed one keeps its last commit."""

    def __init__(self, tasks, on_write=lambda *_: None):
        super().__init__(tasks, on_write)
        self._pulls, self._reviews, self.checks = {}, [], {}

    def tip(self, branch):
        return self.refs.get(f"refs/heads/{branch}", "")

    @property
    def pulls(self):
        return [self.pull(number) for number in self._pulls]

    def pull(self, number=FIRST_PULL):
        pull = self._pulls.get(number)
        if pull and pull.state == "open":
            return replace(pull, head=replace(pull.head, sha=self.tip(pull.head.ref)))
        return pull

    def pulls_from(self, branch, state):
        return [each for each in self.pulls if (each.head.ref, each.state) == (branch, state)]

    def open_pull(self, branch, body=""):
        """None if the forge refuses."""
        if self.pulls_from(branch, "open") or not self.tip(branch):
            return None
        number = FIRST_PULL + len(self._pulls)
        self._pulls[number] = PullRequest(
            number=number,
            head=BranchTip(branch),
            base=BranchTip("main"),
            body=body,
            html_url=f"{ADDRESS.web}/pulls/{number}",
        )
        return self.pull(number)

    def change_pull(self, number=FIRST_PULL, **changes):
        self._pulls[number] = replace(self.pull(number), **changes)

    @property
    def reviews(self):
        counts = (len(self.comments_on(f"review-{each.id}")) for each in self._reviews)
        return [replace(e, comments_count=n) for e, n in zip(self._reviews, counts, strict=True)]

    def add_review(self, login, words, state):
        """A review of one line. As on Gitea, replies join it. Return its key."""
        self.add_comment(login, words, key := f"review-{len(self._reviews)}")
        line = self.comments[-1]
        self._reviews.append(
            PullReview(
                id=len(self._reviews), state=state, user=line.user, submitted_at=line.created_at
            )
        )
        return key

    def set_check(self, commit, status):
        self.checks[commit] = [CheckRun("tests", status, f"https://ci.invalid/{commit}")]


class PullLink(ForgeLink):
    async def pull(self, number):
        return await self._read(lambda: self._forge.pull(number))

    async def pulls_from(self, branch, state, fork=""):
        return await self._read(lambda: self._forge.pulls_from(branch, state))

    async def open_pull_from(self, branch, fork=""):
        return next(iter(await self.pulls_from(branch, "open")), None)

    async def create_pull(self, *, branch, body, **_):
        if pull := await self._write(lambda: self._forge.open_pull(branch, body), 1):
            return pull
        raise Rejected("the branch has an open pull request, or is gone")

    async def describe_pull(self, number, body):
        await self._write(lambda: self._forge.change_pull(number, body=body), 0)

    async def reviews(self, pull):
        return await self._read(lambda: self._forge.reviews)

    async def review_comments(self, pull, review):
        return await self.comments(f"review-{review}")

    async def reply_on_line(self, pull, comment, body):
        await self.post_comment(self._forge.places[comment.id], body)

    async def checks(self, commit):
        return await self._read(lambda: self._forge.checks.get(commit, []))

    async def failed_logs(self, commit):
        return await self._read(lambda: {"tests": f"the log of {commit}"})
