"""The git directory that a sandboxed agent commits to, and how its branch gets to the real one.

To move a branch, git makes files beside every other branch, and it can delete any object that it
can add to. So no set of mounts lets an agent commit to the real repository and change nothing else.
The sandbox sees a repository of its own in place of the worktree's git directory. That one borrows
the real objects, config and hooks, and has a read-only copy of the real refs.

`sync` runs before and after each turn and check. It moves the one branch, in whichever direction
it has changed. The agent controls its repository, so only git inside the sandbox ever reads that,
and what comes out is a commit's id and a pack that git checks object by object. From outside,
craze reads only commit ids in it, as bounded text.
"""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.files import os_error_text, read_bytes, replace_file
from craze.system.locks import take_lock
from craze.system.terminal_text import row_text
from craze.workspace.git import NO_FETCH, Git
from craze.workspace.repository import Repository, real_path
from craze.workspace.sandbox.policy import Rule
from craze.workspace.shell import Confine
from protocol.frozen import frozen
from protocol.text import KIB

_FOLDER = "craze-sandbox"
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SYNC_SECONDS = 100
_MOST_PRIVATE_COMMITS = 1000
_CONFIG = """\
[core]
repositoryformatversion = 1
[extensions]
objectformat = {format}
[include]
path = "{real}"
[core]
bare = false
logAllRefUpdates = true
[gc]
auto = 0
[maintenance]
auto = false
"""


@frozen
class PrivateGit:
    repository: Repository
    branch: str
    """The session's branch, as a full ref."""

    @property
    def _folder(self) -> Path:
        """The private repository.

        It is inside the worktree's git directory, and is removed with it.
        """
        return self.repository.git_dir / _FOLDER

    @property
    def own_dir(self) -> Path:
        """What the sandbox sees as the worktree's git directory."""
        return self._folder / "git"

    @property
    def _untold(self) -> Path:
        """The refs that keep the agent's commits, of which the user has not heard yet."""
        return self._folder / "untold"

    def rules(self) -> Iterator[Rule]:
        seen, own, common = (
            self.repository.git_dir,
            self.own_dir,
            self.repository.common_dir,
        )
        why = "the session can change only its own branch"
        yield Rule(seen, "private", why, own)
        for name in ("config", "packed-refs"):
            yield Rule(seen / name, "read", why, self._folder / name)
        for name in ("hooks", "info", "shallow"):
            if (common / name).exists():
                yield Rule(seen / name, "read", why, common / name)
            elif name == "hooks":
                yield Rule(seen / name, "read", why, own / name)
        for link in filter(Path.is_symlink, seen.iterdir()):  # A filter's folder, with its keys.
            yield Rule(link, "read", why, common / link.name)
        if (seen / "modules").exists():
            yield Rule(seen / "modules", "read", why)
        for name in ("refs/heads", "refs/tags", "refs/remotes"):
            yield Rule(seen / name, "read", why, own / name)
        branches = self.branch.rpartition("/")[0]
        yield Rule(seen / branches, "private", why, own / branches)

    def create(self) -> None:
        """Create the private repository unless it exists, atomically. Raises `OSError`."""
        if self._folder.exists():
            return
        real_dir, common = self.repository.git_dir, self.repository.common_dir
        fresh = Path(tempfile.mkdtemp(dir=real_dir))
        for name in ("objects/info", "hooks", "refs/tags", "refs/remotes", self.branch):
            (fresh / "git" / name).mkdir(parents=True)
        (fresh / "git" / self.branch).rmdir()
        files = {
            "config": _config_for(common),
            "packed-refs": "",
            "git/HEAD": f"ref: {self.branch}\n",
            "git/objects/info/alternates": f"{common / 'objects'}\n",
        }
        for name, text in files.items():
            (fresh / name).write_bytes(os.fsencode(text))
        for index in (*real_dir.glob("index"), *real_dir.glob("sharedindex.*")):
            shutil.copy2(index, fresh / "git")  # It saves git from reading every file again.
        fresh.rename(self._folder)

    async def sync(self, confine: Confine) -> None:
        """Copy the branch's new commits out of the sandbox, or into it. Raises `Failure`."""
        try:
            with trio.fail_after(_SYNC_SECONDS), await take_lock(self._folder / "lock"):
                await self._sync(confine)
        except trio.TooSlowError:
            raise Failure(f"git took more than {_SYNC_SECONDS} s") from None
        except OSError as error:
            raise Failure(os_error_text(error)) from None

    def take_notice(self) -> str:
        """A line for the user if both sides have moved the branch since the last call, or `""`.

        It waits in a file, since a sync may be killed, or may have nobody to tell.
        """
        if not (kept := _read(self._untold).split()):
            return ""
        with suppress(OSError):
            self._untold.unlink()
        return (
            "the branch was also moved outside the sandbox, so the agent's commits are uncommitted "
            f"changes again; {' and '.join(kept)} {'keep' if kept[1:] else 'keeps'} them"
        )

    async def _sync(self, confine: Confine) -> None:
        """Compare three tips: the real one (`outer`), the sandbox's, and the last that both had.

        That one is recorded last, so the next sync finishes one that was killed.
        """
        root, git_dir = self.repository.root, self.repository.git_dir
        git = Git(root, {**NO_FETCH, "GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(root)})
        outer, synced = await self._copy_refs(git), _read(self._folder / "synced")
        if not outer:
            raise Failure(f"{self.branch} is gone from the repository")
        inner = await self._inner_tip(confine) if synced else ""
        has_moved = inner not in ("", synced, outer)
        if has_moved and outer == synced:
            await self._import_objects(git, confine, inner, outer)
            await self._move_real_branch(git, inner, outer)
            replace_file(self._folder / "synced", inner.encode())
            return
        if has_moved and not await git.is_ancestor(inner, outer):
            await self._import_objects(git, confine, inner, outer)
            kept = f"refs/craze/{root.name}/{inner[:12]}"
            await git.run("update-ref", kept, inner)
            untold = dict.fromkeys([*_read(self._untold).split(), kept])
            replace_file(self._untold, os.fsencode("\n".join(untold)))
        if inner != outer:
            await self._move_inner_branch(confine, outer, inner)
        if outer != synced:
            replace_file(self._folder / "synced", outer.encode())

    async def _move_inner_branch(self, confine: Confine, new: str, old: str) -> None:
        """Move the index first: a commit from one that lags behind would undo the user's work.

        With the old tip named, the move fails if the agent has committed since.
        """
        if _read(self.own_dir / "HEAD") == f"ref: {self.branch}":
            await self._inside(confine, "read-tree", "--reset", new)
        await self._inside(confine, "update-ref", self.branch, new, *filter(None, [old]))

    async def _move_real_branch(self, git: Git, new: str, old: str) -> None:
        """Move the index first: a commit from one that lags behind would undo the agent's work."""
        if await git.head_ref() == self.branch:
            # Writing an index runs filters on recent files, and one may name the agent's script.
            unfiltered = (await Git.untrusted(git.directory)).variables
            await git.with_variables(**unfiltered).run("read-tree", "--reset", new)
        await git.run("update-ref", "-m", "sandbox", self.branch, new, old)

    async def _copy_refs(self, git: Git) -> str:
        """Copy the other refs for the sandbox to read, and return the branch's real tip.

        The copy is written in place, because it is mounted.
        """
        listed = await git.run("for-each-ref", "--format=%(objectname) %(refname)")
        refs = {os.fsdecode(line).partition(" ")[2]: line for line in listed.splitlines()}
        own = refs.pop(self.branch, b"")
        refs.pop("refs/stash", None)
        text = b"".join(line + b"\n" for line in refs.values())
        if text != (copy := self._folder / "packed-refs").read_bytes():
            copy.write_bytes(text)
        return own.partition(b" ")[0].decode()

    async def _inner_tip(self, confine: Confine) -> str:
        """The branch's tip in the sandbox, or `""` if the agent deleted it.

        `_sync` then restores it.
        """
        with tempfile.TemporaryFile(dir=self._folder) as output:
            asking = ("for-each-ref", "--format=%(objectname)", self.branch)
            await self._inside(confine, *asking, stdout=output.fileno())
            said = os.pread(output.fileno(), KIB, 0).decode(errors="replace").strip()
        return said if _COMMIT.fullmatch(said) else ""

    async def _import_objects(self, git: Git, confine: Confine, tip: str, known: str) -> None:
        """Pack the new objects in the sandbox, and unpack them outside with strict checks."""
        with tempfile.TemporaryFile(dir=self._folder) as pack:
            wanted = f"{tip}\n^{known}\n".encode()
            packing = ("pack-objects", "--quiet", "--revs", "--stdout")
            await self._inside(confine, *packing, stdin=wanted, stdout=pack.fileno())
            pack.seek(0)
            await git.run("unpack-objects", "-q", "--strict", stdin=pack.fileno())
        await git.run("rev-list", "--quiet", "--objects", f"{tip}^{{commit}}", f"^{known}")
        await trio.to_thread.run_sync(_import_lfs_files, self.own_dir, self.repository.common_dir)

    async def _inside(
        self, confine: Confine, *words: str, stdin: bytes = b"", stdout: int = subprocess.DEVNULL
    ) -> None:
        """Run git inside the sandbox. Raises `Failure`."""
        git = ["git", "-C", str(self.repository.root), "-c", "core.hooksPath=/dev/null"]
        done = await trio.run_process(
            confine([*git, *words]),
            stdin=stdin,
            stdout=stdout,
            capture_stderr=True,
            check=False,
            cwd="/",
            start_new_session=True,
        )
        if done.returncode:
            raise Failure(f"git in the sandbox: {row_text(done.stderr.decode(errors='replace'))}")


def _import_lfs_files(private: Path, common: Path) -> None:
    """Copy out the contents that Git LFS stored for the new commits, which hold only their hashes.

    A file is named by its hash, so one that the agent has forged is left behind.
    """
    for source in real_path(private).glob("lfs/objects/*/*/*"):
        target = common / "lfs/objects" / source.name[:2] / source.name[2:4] / source.name
        if real_path(source) != source or not source.is_file() or target.exists():
            continue
        with tempfile.TemporaryDirectory(dir=common) as folder:
            with Path(shutil.copyfile(source, Path(folder, "copy"))).open("rb") as copy:
                digest = hashlib.file_digest(copy, "sha256").hexdigest()
            if digest == source.name:
                target.parent.mkdir(parents=True, exist_ok=True)
                Path(folder, "copy").rename(target)


def has_private_git(git_dir: Path) -> bool:
    """Whether a sandboxed session has worked in the worktree with this git directory."""
    return os.path.lexists(git_dir / _FOLDER)


def follow_repository(git_dir: Path, common: Path) -> None:
    """Point a worktree's private repository at the real one's new place. Raises `OSError`."""
    folder = real_path(git_dir) / _FOLDER
    info = folder / "git/objects/info"
    if info.is_dir() and real_path(info) == info:  # The agent could have made it a link.
        replace_file(folder / "config", os.fsencode(_config_for(common)))
        replace_file(info / "alternates", os.fsencode(f"{common / 'objects'}\n"))


def _config_for(common: Path) -> str:
    is_sha256 = re.search(rb"(?i)objectformat\s*=\s*sha256", (common / "config").read_bytes())
    return _CONFIG.format(
        format="sha256" if is_sha256 else "sha1",
        real=re.sub(r'["\\]', r"\\\g<0>", str(common / "config")),
    )


def unsynced_work(git_dir: Path) -> str:
    """Describe the work that only a worktree's private repository has, or return `""`."""
    own, synced = git_dir / _FOLDER / "git", _read(git_dir / _FOLDER / "synced")
    if os.path.lexists(own / "refs/stash"):
        return "changes that its sandboxed agent stashed"
    tips = {_read(path) for path in (own / "HEAD", *own.glob("refs/heads/*/*"))}
    return "commits in its sandbox" if any(map(_COMMIT.fullmatch, tips - {synced})) else ""


def borrowed_commits(git_dir: Path) -> list[str]:
    """The real repository's commits on which a worktree's unsynced ones are built. It blocks.

    The walk goes from the sandbox's HEAD, and an unfinished merge, through the commits that lie
    loose in the private repository. The agent can make it name any commit, or one that is missing.
    """
    own, synced = git_dir / _FOLDER / "git", _read(git_dir / _FOLDER / "synced")
    head = _read(own / "HEAD")
    if branch := re.fullmatch(r"ref: (refs/heads/[\w-]+/[\w.-]+)", head):
        head = _read(own / branch[1])
    pending, seen, borrowed = [head, *_read(own / "MERGE_HEAD").split()], {synced}, []
    while pending and len(seen) < _MOST_PRIVATE_COMMITS:
        if (commit := pending.pop()) in seen or not _COMMIT.fullmatch(commit):
            continue
        seen.add(commit)
        try:
            packed = read_bytes(own / "objects" / commit[:2] / commit[2:], 64 * KIB)
            header = zlib.decompressobj().decompress(packed, 4 * KIB).partition(b"\n\n")[0]
        except (OSError, zlib.error):
            borrowed.append(commit)
        else:
            pending += re.findall(r"^parent (\w+)$", header.decode(errors="replace"), re.M)
    return borrowed


def _read(path: Path) -> str:
    with suppress(OSError):
        return read_bytes(path, KIB).decode(errors="replace").strip()
    return ""
