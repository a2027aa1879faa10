"""Checks what a push would send: credentials, oversized files and changes to the CI set-up.

It reads only git's objects, never the worktree, which the agent could still be changing.
"""

from collections.abc import Iterator, Sequence

import trio

from craze.forge.secret_scan import SecretScanner
from craze.system.terminal_text import row_text
from craze.workspace.diffs.comparison import read_blobs
from craze.workspace.git import Git
from protocol.frozen import frozen
from protocol.text import MIB

OBJECT_BYTES = 100 * MIB  # GitHub takes no larger file.
_BATCH_BYTES = 16 * MIB
_NO_REPLACEMENTS = "--no-replace-objects"
_PATCH = ("diff-tree", "-r", "-p", "--text", "--ignore-submodules=none")
_CI_PATHS = (
    ".github",
    ".gitea",
    ".forgejo",
    ".woodpecker*",
    ".drone.*",
    ".gitlab-ci.yml",
    ".circleci",
    ".buildkite",
    ".cirrus.*",
    ".travis.yml",
    "Jenkinsfile",
    "azure-pipelines.yml",
    "appveyor.yml",
    ".appveyor.yml",
)
_CI_PATHSPECS = tuple(f":(top,icase){path}" for path in _CI_PATHS)


@frozen
class _Object:
    id: str
    kind: str
    size: int
    path: str


@frozen
class Objection:
    """The reason why a commit must not be pushed."""

    why: str
    """One line, which quotes no credential."""
    leaking: str = ""
    """The id of the git object that holds a credential, if that is the reason."""


@frozen
class PendingPush:
    """A commit that is about to be pushed. Methods raise `GitFailed`."""

    git: Git
    commit: str
    published: Sequence[str]
    """Commits that the forge has: first the base, last the one that `commit` is compared with."""

    async def objection(
        self, scanner: SecretScanner, leaking: Sequence[str] = ()
    ) -> Objection | None:
        """Find a reason not to push. `leaking` lists objects that held a credential before."""
        if await self.git.commit_of(self.commit) != self.commit:
            return Objection("the clone does not have its commit")
        objects = await self._objects()
        for each in objects:
            if each.size > OBJECT_BYTES:
                return Objection(f"{_describe(each, scanner)} is over {OBJECT_BYTES // MIB} MiB")
        for batch in _batches(objects):
            for each, content in zip(batch, await self._contents(batch), strict=True):
                if each.id in leaking or await self._leaks(each.path.encode() + content, scanner):
                    return Objection(f"{_describe(each, scanner)} holds a credential", each.id)
        return None

    async def ci_changes(self) -> str:
        """A patch for each state of the CI configuration that the forge does not have yet.

        Any commit counts, since a forge can be made to run the workflows of an earlier one.
        """
        commits = (await self._run("rev-list", self.commit, "--not", *self.published)).split()
        patches: dict[bytes, None] = {}
        for commit in dict.fromkeys([self.commit, *map(bytes.decode, commits)]):
            patch = await self._run(*_PATCH, self.published[-1], commit, "--", *_CI_PATHSPECS)
            # What a merge brought in from the base is no change of the branch's.
            if await self._run(*_PATCH, self.published[0], commit, "--", *_CI_PATHSPECS):
                patches[patch] = None
        return b"\n".join(filter(None, patches)).decode("utf-8", "backslashreplace")

    async def _objects(self) -> list[_Object]:
        listed = await self._run("rev-list", "--objects", self.commit, "--not", *self.published)
        fields = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)"
        lines = (await self._run("cat-file", fields, stdin=listed)).split(b"\n")[:-1]
        rows = (line.decode("utf-8", "replace").split(" ", 3) for line in lines)
        return [_Object(name, kind, int(size), path) for name, kind, size, path in rows]

    async def _contents(self, batch: Sequence[_Object]) -> list[bytes]:
        git = self.git.with_variables(GIT_NO_REPLACE_OBJECTS="1")
        return await read_blobs(git, (each.id for each in batch))

    async def _leaks(self, content: bytes, scanner: SecretScanner) -> bool:
        """Whether `content` has a credential that the base lacks. A placeholder is no leak."""
        for secret in await trio.to_thread.run_sync(scanner.found_in, content):
            search = "grep", "--quiet", "--fixed-strings", "-f", "-", self.published[0]
            # git would take each line of a key for a pattern of its own.
            if "\n" in secret or (await self.git.attempt(*search, stdin=secret.encode()))[0]:
                return True
        return False

    async def _run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return await self.git.run(_NO_REPLACEMENTS, *arguments, stdin=stdin)


def _batches(objects: Sequence[_Object]) -> Iterator[list[_Object]]:
    batch: list[_Object] = []
    size = 0
    for each in objects:
        if batch and size + each.size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(each)
        size += each.size
    if batch:
        yield batch


def _describe(found: _Object, scanner: SecretScanner) -> str:
    if found.kind == "commit":
        return f"the message or author of commit {found.id[:12]}"
    if found.kind == "tree" or scanner.found_in(found.path):
        return "the name of a file"
    path = row_text(found.path).replace("`", "'")
    return f"the file `{path}`"
