"""The forge's git server. git is handed the token through a pipe, and nowhere else."""

import os
import re
from dataclasses import field

import trio

from craze.forge.address import Address, is_loopback
from craze.forge.errors import Rejected, Revoked, Unavailable
from craze.system.terminal_text import row_text
from craze.workspace.git import Git
from protocol.frozen import frozen

_SECONDS = 600
_REFUSED_TOKEN = re.compile(r"Authentication failed|returned error: 40[13]")
_NEVER_MORE = ("--no-follow-tags", "--recurse-submodules=no", "--no-signed")


@frozen
class Remote:
    """No remote of the clone is used or changed. Methods raise the errors of `forge.errors`."""

    git: Git
    address: Address
    token: str = field(repr=False)

    async def tip(self, ref: str) -> str:
        """The commit at a whole ref's name, or nothing."""
        pairs = map(str.split, (await self._run("ls-remote", self._url, ref)).splitlines())
        return next((commit for commit, name in pairs if name == ref), "")

    async def fetch(self, branch: str) -> str:
        """Its commit, which the clone then has, or nothing if there is no such branch."""
        commit = await self.tip(ref := f"refs/heads/{branch}")
        if commit and not await self.git.commit_of(commit):
            only_objects = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            await self._run("fetch", "--quiet", *only_objects, self._url, ref)
        return commit

    async def push(self, commit: str, ref: str) -> None:
        """Create `ref`, or move it forwards. Raises `Rejected` if it would take force."""
        await self._run("push", "--porcelain", *_NEVER_MORE, self._url, f"{commit}:{ref}")

    @property
    def _url(self) -> str:
        return f"{self.address.web}.git"

    async def _run(self, *arguments: str) -> str:
        with trio.move_on_after(_SECONDS):
            status, printed, complaint = await self._attempt(arguments)
            if status:
                raise _failure(printed, complaint.replace(self.token, "[token]"))
            return printed
        raise Unavailable(f"git {arguments[0]} took more than {_SECONDS} s")

    async def _attempt(self, arguments: tuple[str, ...]) -> tuple[int, str, str]:
        reader, writer = os.pipe()
        try:
            with os.fdopen(writer, "w") as pipe:
                pipe.write(f"username=x-access-token\npassword={self.token}\n")
            status, *streams = await self.git.attempt(
                *self._settings(reader), *arguments, inherit=(reader,)
            )
        finally:
            os.close(reader)
        printed, complaint = (stream.decode("utf-8", "replace") for stream in streams)
        return status, printed, complaint

    def _settings(self, pipe: int) -> list[str]:
        settings = [
            "credential.helper=",  # The user's own helpers would store the token.
            f"credential.{self.address.url}.helper=!answer() {{ "
            f'test "$1" != get || cat /dev/fd/{pipe}; }}; answer',
            "http.followRedirects=false",
            *(["http.proxy="] if is_loopback(self.address.url) else []),
        ]
        return [word for setting in settings for word in ("-c", setting)]


def _failure(printed: str, complaint: str) -> Rejected | Revoked | Unavailable:
    if refusal := next((line for line in printed.splitlines() if line.startswith("!")), ""):
        why = row_text(refusal.rpartition("\t")[2])
        is_unknown = why.startswith("[remote failure]")
        return (Unavailable if is_unknown else Rejected)(f"the push was refused: {why}")
    last = row_text(complaint.strip().rpartition("\n")[2].removeprefix("fatal: "))
    if _REFUSED_TOKEN.search(complaint):
        return Revoked(f"the forge refused the token (git: {last})")
    return Unavailable(f"git: {last}")
