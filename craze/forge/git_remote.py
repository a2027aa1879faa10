"""Fetches from and pushes to a forge with git, which gets the token only through a pipe."""

import os
import re
from dataclasses import field

import trio

from craze.forge.address import ForgeAddress
from craze.forge.errors import Rejected, Revoked, Unavailable
from craze.system.http import is_loopback
from craze.system.terminal_text import row_text
from craze.workspace.git import Git
from protocol.frozen import frozen

_TIMEOUT_SECONDS = 600
_REFUSED_TOKEN = re.compile(r"Authentication failed|returned error: 40[13]")
_SERVER_REASON = re.compile(r"^remote: (?:error:|-) (\S.*)", re.MULTILINE)
_ONLY_THIS_REF = ("--no-follow-tags", "--recurse-submodules=no", "--no-signed")


@frozen
class RefUpdate:
    """Creates `ref`, moves it forwards, or moves it anywhere from the commit `replacing`."""

    commit: str
    """If empty, the ref is deleted."""
    ref: str
    replacing: str = ""


@frozen
class GitRemote:
    """The forge's copy of a repository. Methods raise the errors of `forge.errors`.

    If the clone's remote for it is named, that is tried first, with the user's own credentials.
    Otherwise, and once that has failed, it is reached by URL with the token.
    """

    git: Git
    address: ForgeAddress
    token: str = field(repr=False)
    name: str = ""
    _failed: trio.Event = field(default_factory=trio.Event, compare=False)

    async def tip(self, ref: str) -> str:
        """The commit that a full ref name points to on the forge, or "" if there is no such ref."""
        pairs = map(str.split, (await self._run(["ls-remote"], ref)).splitlines())
        return next((commit for commit, name in pairs if name == ref), "")

    async def default_ref(self) -> str:
        """The full name of the default branch, or "" if the repository has no commit."""
        found = re.match(r"ref: (\S+)\tHEAD", await self._run(["ls-remote", "--symref"], "HEAD"))
        return found[1] if found else ""

    async def fetch(self, branch: str) -> str:
        """Fetch a branch into the clone and return its commit, or "" if the forge lacks it."""
        return await self.fetch_ref(f"refs/heads/{branch}")

    async def fetch_ref(self, ref: str) -> str:
        commit = await self.tip(ref)
        if commit and not await self.git.commit_of(commit):
            only_objects = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            await self._run(["fetch", "--quiet", *only_objects], ref)
        return commit

    async def push(self, *updates: RefUpdate) -> None:
        """Make all the updates or none. Raises `Rejected` if one would take more force."""
        leases = [f"--force-with-lease={e.ref}:{e.replacing}" for e in updates if e.replacing]
        atomic = ["--atomic"] if updates[1:] else []
        command = ["push", "--porcelain", *_ONLY_THIS_REF, *atomic, *leases]
        await self._run(command, *(f"{each.commit}:{each.ref}" for each in updates))

    async def track(self, branch: str, commit: str) -> None:
        """Note in the clone where the forge has `branch`, as git does only for a named remote."""
        await self.git.run("update-ref", f"refs/remotes/{self.name or 'forge'}/{branch}", commit)

    @property
    def url(self) -> str:
        return f"{self.address.web}.git"

    async def _run(self, command: list[str], *refs: str) -> str:
        with trio.move_on_after(_TIMEOUT_SECONDS):
            if self.name and not self._failed.is_set():
                status, *streams = await self.git.attempt(*command, "--", self.name, *refs)
                stdout, stderr = (stream.decode("utf-8", "replace") for stream in streams)
                if not status:
                    return stdout
                if isinstance(failure := _failure(stdout, stderr), Rejected):
                    raise failure
                self._failed.set()
            status, stdout, stderr = await self._attempt((*command, self.url, *refs))
            if status:
                raise _failure(stdout, stderr.replace(self.token, "[token]"))
            return stdout
        raise Unavailable(f"git {command[0]} took more than {_TIMEOUT_SECONDS} s")

    async def _attempt(self, arguments: tuple[str, ...]) -> tuple[int, str, str]:
        reader, writer = os.pipe()
        try:
            with os.fdopen(writer, "w") as pipe:
                pipe.write(f"username=x-access-token\npassword={self.token}\n")
            status, *streams = await self.git.attempt(
                *self._config_arguments(reader), *arguments, inherit=(reader,)
            )
        finally:
            os.close(reader)
        stdout, stderr = (stream.decode("utf-8", "replace") for stream in streams)
        return status, stdout, stderr

    def _config_arguments(self, pipe: int) -> list[str]:
        settings = [
            "credential.helper=",  # The user's own helpers would store the token.
            f"credential.{self.address.url}.helper=!answer() {{ "
            f'test "$1" != get || cat /dev/fd/{pipe}; }}; answer',
            "http.followRedirects=false",
            *(["http.proxy="] if is_loopback(self.address.url) else []),
        ]
        return [status for setting in settings for status in ("-c", setting)]


def _failure(stdout: str, stderr: str) -> Rejected | Revoked | Unavailable:
    refusals = (line for line in stdout.splitlines() if line.startswith("!"))
    # In an atomic push, the other refs fail only because of one.
    if refusal := min(refusals, key=lambda line: "(atomic" in line, default=""):
        why = row_text(refusal.rpartition("\t")[2])
        is_unknown = why.startswith("[remote failure]")
        # For a branch rule, git says only "declined". The server's own lines name the rule.
        rules = (row_text(each) for each in _SERVER_REASON.findall(stderr)[:3])
        why = "; ".join([why, *rules])
        return (Unavailable if is_unknown else Rejected)(f"the push was refused: {why}")
    last = row_text(stderr.strip().rpartition("\n")[2].removeprefix("fatal: "))
    if _REFUSED_TOKEN.search(stderr):
        return Revoked(f"the forge refused the token (git: {last})")
    return Unavailable(f"git: {last}")
