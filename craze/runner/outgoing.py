"""What a push would send, checked before it is sent. Only objects are read, never a worktree."""

from collections.abc import Iterator, Sequence

import trio

from craze.runner.credentials import Scanner
from craze.system.terminal_text import row_text
from craze.workspace.git import Git
from protocol.frozen import frozen
from protocol.text import MIB

OBJECT_BYTES = 100 * MIB  # GitHub takes no larger file.
_BATCH_BYTES = 16 * MIB
_AS_STORED = "--no-replace-objects"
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
    why: str
    """It quotes no credential."""
    leaking: str = ""
    """The object that holds one."""


@frozen
class Outgoing:
    """Methods raise `GitFailed`."""

    git: Git
    commit: str
    published: Sequence[str]
    """Commits that the forge has. The last is the one that `commit` is compared with."""

    async def objection(self, scanner: Scanner, leaking: Sequence[str] = ()) -> Objection | None:
        """Why it must not be pushed. `leaking` are the objects that earlier objections named."""
        if await self.git.commit_of(self.commit) != self.commit:
            return Objection("the clone does not have its commit")
        objects = await self._objects()
        for each in objects:
            if each.size > OBJECT_BYTES:
                return Objection(f"{_named(each, scanner)} is over {OBJECT_BYTES // MIB} MiB")
        for batch in _batches(objects):
            for each, content in zip(batch, await self._contents(batch), strict=True):
                if each.id in leaking or await self._leaks(each.path.encode() + content, scanner):
                    return Objection(f"{_named(each, scanner)} holds a credential", each.id)
        return None

    async def ci_changes(self) -> str:
        """A patch for each state of the CI configuration that the forge does not have yet.

        Any commit counts, since a forge can be made to run the workflows of an earlier one.
        """
        commits = (await self._run("rev-list", self.commit, "--not", *self.published)).split()
        patches: dict[bytes, None] = {}
        for commit in dict.fromkeys([self.commit, *map(bytes.decode, commits)]):
            patch = await self._run(*_PATCH, self.published[-1], commit, "--", *_CI_PATHSPECS)
            patches[patch] = None
        return b"\n".join(filter(None, patches)).decode("utf-8", "backslashreplace")

    async def _objects(self) -> list[_Object]:
        listed = await self._run("rev-list", "--objects", self.commit, "--not", *self.published)
        fields = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)"
        lines = (await self._run("cat-file", fields, stdin=listed)).split(b"\n")[:-1]
        rows = (line.decode("utf-8", "replace").split(" ", 3) for line in lines)
        return [_Object(name, kind, int(size), path) for name, kind, size, path in rows]

    async def _contents(self, batch: Sequence[_Object]) -> list[bytes]:
        names = "".join(f"{each.id}\n" for each in batch).encode()
        printed, at, contents = await self._run("cat-file", "--batch", stdin=names), 0, []
        for each in batch:
            start = printed.index(b"\n", at) + 1
            contents.append(printed[start : start + each.size])
            at = start + each.size + 1
        return contents

    async def _leaks(self, content: bytes, scanner: Scanner) -> bool:
        """A value that the repository already has, such as a placeholder for a key, is no leak."""
        for secret in await trio.to_thread.run_sync(scanner.found_in, content):
            search = "grep", "--quiet", "--fixed-strings", "-f", "-", self.published[0]
            # git would take each line of a key for a pattern of its own.
            if "\n" in secret or (await self.git.attempt(*search, stdin=secret.encode()))[0]:
                return True
        return False

    async def _run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return await self.git.run(_AS_STORED, *arguments, stdin=stdin)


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


def _named(found: _Object, scanner: Scanner) -> str:
    if found.kind == "commit":
        return f"the message or author of commit {found.id[:12]}"
    if found.kind == "tree" or scanner.found_in(found.path):
        return "the name of a file"
    path = row_text(found.path).replace("`", "'")
    return f"the file `{path}`"
