"""A forge with one labelled issue, and each machine's unreliable way to its API and its git.

A request may fail before it has had its effect or after. A write whose sender has given up, or has
been killed, may still arrive.
"""

import json
from dataclasses import replace

import trio

from actors import Reply
from craze.forge.address import ForgeAddress
from craze.forge.errors import Unavailable
from craze.forge.types import Comment, ForgeRepository, Issue, IssueLabel, Labelling, User
from craze.runner.post_delivery import SETTLE_SECONDS
from craze.workspace.git import Git
from protocol.frozen import frozen
from protocol.times import format_time
from tests.support.scripted_host import NEW_YEAR

ADDRESS = ForgeAddress("gitea", "https://forge.invalid", "team/code")
CLAIM = "refs/craze/claims/1-1"


class ModelForge:
    """`on_write` hears of each write before it is made: its sender, and the refs that it moves."""

    def __init__(self, tasks, on_write):
        self.tasks, self.on_write = tasks, on_write
        self.issue = Issue(number=1, title="Fix", user=User("ann"), labels=(IssueLabel("craze"),))
        self.comments, self.refs, self.messages = [], {"refs/heads/main": "base"}, {}
        self.places = {}

    @property
    def lease(self):
        return json.loads(self.messages.get(self.refs.get(CLAIM), "{}"))

    def comments_on(self, place):
        return [each for each in self.comments if self.places[each.id] == place]

    def add_comment(self, login, body, place=1):
        """`place` is the number of an issue or a pull request, or the key of a review."""
        at, number = format_time(NEW_YEAR + trio.current_time()), len(self.comments)
        self.comments.append(Comment(id=number, body=body, user=User(login), created_at=at))
        self.places[number] = place


class ForgeLink:
    """Stands for the `Forge` of one machine, whose account is `login`."""

    address = ADDRESS

    def __init__(self, forge, rng, login):
        self._forge, self._rng, self.login = forge, rng, login
        self.failure_odds, self.troubled_at = 0, 0
        self._objects = set()

    def _fail_at_random(self):
        if self._rng.chance(self.failure_odds):
            self.troubled_at = trio.current_time()
            raise Unavailable("no answer")

    async def _read(self, read):
        await trio.sleep(self._rng.choice([0, 0, 0.2]))
        self._fail_at_random()
        return read()

    async def _write(self, write, latest):
        """If its answer is lost, the write takes up to `latest` seconds."""

        async def arrive(delay):
            await trio.sleep(delay)
            answer.send(write())

        self._fail_at_random()
        answer, is_lost = Reply(), self._rng.chance(self.failure_odds * 2)
        self._forge.tasks.start_soon(arrive, self._rng.uniform(0, latest if is_lost else 0.5))
        if is_lost:
            self.troubled_at = trio.current_time()
            raise Unavailable("no answer")
        return await answer.wait()

    # The API.

    async def own_login(self):
        return self.login

    async def repository(self):
        return ForgeRepository("main")

    async def pulls_from(self, branch, state):
        return []

    async def labelling(self, number, label):
        return Labelling(1, "ann", format_time(NEW_YEAR))

    async def issue(self, number):
        return await self._read(lambda: self._forge.issue)

    async def issues(self, label, state="open"):
        issue = await self.issue(1)
        return [issue] if issue.has_label(label) and issue.state == "open" else []

    async def comments(self, number):
        return await self._read(lambda: self._forge.comments_on(number))

    async def post_comment(self, number, body):
        def write():
            self._forge.on_write(self, {})
            self._forge.add_comment(self.login, body, number)

        await self._write(write, SETTLE_SECONDS)

    async def edit_comment(self, number, body):
        def write():
            self._forge.on_write(self, {})
            self._forge.comments[number] = replace(self._forge.comments[number], body=body)

        await self._write(write, 0)

    # git.

    async def git(self, arguments, stdin):
        """What git prints, or None if it fails."""
        forge = self._forge
        match arguments:
            case ["ls-remote", *_, ref]:
                commit = await self._read(lambda: forge.refs.get(ref))
                return f"{commit}\t{ref}" if commit else ""
            case ["fetch", *_, ref]:
                self._objects.add(await self._read(lambda: forge.refs.get(ref)))
                return ""
            case ["push", *_]:
                return await self._write(lambda: self._push(arguments), 30)
            case ["update-ref", *_]:
                return ""
            case ["mktree"]:
                return "tree"
            case ["commit-tree", *_]:
                self._objects.add(commit := self._rng.name("commit-"))
                forge.messages[commit] = stdin.decode()
                return commit
            case ["rev-parse", *_, revision]:
                commit = revision.removesuffix("^{commit}")
                return commit if commit in self._objects else None
            case ["cat-file", "commit", commit]:
                return f"tree\n\n{forge.messages[commit]}" if commit in self._objects else None
        raise AssertionError(f"the model has no git {arguments}")

    def _push(self, arguments):
        """No commit here has a parent, so a ref that exists moves only from the one named."""
        refs, option = self._forge.refs, "--force-with-lease="
        expected = dict(e.removeprefix(option).split(":") for e in arguments if option in e)
        wanted = dict(reversed(each.split(":")) for each in arguments if ":refs/" in each)
        stale = [ref for ref in wanted if refs.get(ref) != expected.get(ref)]
        moves = {ref: commit for ref, commit in wanted.items() if ref not in stale}
        if moves and not (stale and "--atomic" in arguments):
            self._forge.on_write(self, moves)
            self._forge.refs = {ref: commit for ref, commit in (refs | moves).items() if commit}
        return "".join(f"!\t{ref}\t[rejected] (stale info)\n" for ref in stale)


@frozen
class ModelGit(Git):
    link: ForgeLink | None = None

    async def attempt(self, *arguments, stdin=b"", inherit=()):
        while arguments[0] == "-c":
            arguments = arguments[2:]
        try:
            printed = await self.link.git(arguments, stdin)
        except Unavailable:
            return 128, b"", b"fatal: unable to access the forge"
        return int(printed is None or printed.startswith("!")), (printed or "").encode(), b""
