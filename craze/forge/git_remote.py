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
_ONLY_THIS_REF = ("--no-follow-tags", "--recurse-submodules=no", "--no-signed")


@frozen
class GitRemote:
    """The forge's copy of a repository, reached by URL.

    The clone's own remotes are neither used nor changed. Methods raise the errors of
    `forge.errors`.
    """

    git: Git
    address: ForgeAddress
    token: str = field(repr=False)

    async def tip(self, ref: str) -> str:
        """The commit that a full ref name points to on the forge, or "" if there is no such ref."""
        pairs = map(str.split, (await self._run("ls-remote", self._url, ref)).splitlines())
        return next((commit for commit, name in pairs if name == ref), "")

    async def fetch(self, branch: str) -> str:
        """Fetch a branch into the clone and return its commit, or "" if the forge lacks it."""
        commit = await self.tip(ref := f"refs/heads/{branch}")
        if commit and not await self.git.commit_of(commit):
            only_objects = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            await self._run("fetch", "--quiet", *only_objects, self._url, ref)
        return commit

    async def push(self, commit: str, ref: str) -> None:
        """Create `ref`, or move it forwards. Raises `Rejected` if it would take force."""
        await self._run("push", "--porcelain", *_ONLY_THIS_REF, self._url, f"{commit}:{ref}")

    @property
    def _url(self) -> str:
        return f"{self.address.web}.git"

    async def _run(self, *arguments: str) -> str:
        with trio.move_on_after(_TIMEOUT_SECONDS):
            status, stdout, stderr = await self._attempt(arguments)
            if status:
                raise _failure(stdout, stderr.replace(self.token, "[token]"))
            return stdout
        raise Unavailable(f"git {arguments[0]} took more than {_TIMEOUT_SECONDS} s")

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
    if refusal := next((line for line in stdout.splitlines() if line.startswith("!")), ""):
        why = row_text(refusal.rpartition("\t")[2])
        is_unknown = why.startswith("[remote failure]")
        return (Unavailable if is_unknown else Rejected)(f"the push was refused: {why}")
    last = row_text(stderr.strip().rpartition("\n")[2].removeprefix("fatal: "))
    if _REFUSED_TOKEN.search(stderr):
        return Revoked(f"the forge refused the token (git: {last})")
    return Unavailable(f"git: {last}")
