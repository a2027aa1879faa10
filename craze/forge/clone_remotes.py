"""A clone's git remotes, and the server and repository that each one's URL names."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

import trio

from craze.forge.address import GITHUB, ForgeAddress
from craze.workspace.git import Git
from protocol.frozen import frozen

_URL = re.compile(
    r"(?P<scheme>https?|git|ssh|git\+ssh)://(?:[^/]*@)?"
    r"(?P<host>\w[\w.-]*|\[[\w:]+\])(?P<port>:\d+)?/(?P<path>.*)"
)
_SCP_STYLE = re.compile(r"(?:[^/@]*@)?(?P<host>\w[\w.-]*):(?!//|:)/?(?P<path>.*)")
_PATH = re.compile(r"(?P<folder>(?:[^/]+/)*?)(?P<repository>[\w.-]+/[\w.-]+?)(?:\.git)?/*")
_GITHUB_HOSTS = ("github.com", "www.github.com", "ssh.github.com")
_SSH_SECONDS = 5


@frozen
class CloneRemote:
    """A remote of a clone, without its URL, which may hold a password."""

    name: str
    server: str
    """The forge's URL. For SSH this is a guess: HTTPS on the same host."""
    repository: str
    is_http: bool

    @property
    def host(self) -> str:
        return (urlsplit(self.server).hostname or "").lower()

    def is_on(self, address: ForgeAddress) -> bool:
        """Whether it is on that forge. The port of an SSH URL says nothing of the forge's own."""
        forge = urlsplit(address.url)
        has_port = not self.is_http or urlsplit(self.server).port == forge.port
        return self.host == forge.hostname and has_port

    def names(self, address: ForgeAddress) -> bool:
        return self.is_on(address) and self.repository.lower() == address.repository.lower()


@frozen
class CloneRemotes:
    """The remotes that are on a server. A folder of this machine is no forge."""

    all: tuple[CloneRemote, ...]
    settings: dict[str, str]

    def of_branch(self, branch: str) -> CloneRemote | None:
        """The remote that `branch` follows, or else `origin`, or else the first."""
        return self._first_of(f"branch.{branch}.remote") or next(iter(self.all), None)

    def to_push(self, branch: str) -> CloneRemote | None:
        """The remote that `git push` would choose on `branch`."""
        keys = f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote"
        return self._first_of(*keys)

    def _first_of(self, *keys: str) -> CloneRemote | None:
        names = [*(self.settings.get(key) for key in keys), "origin"]
        return next((each for name in names for each in self.all if each.name == name), None)


async def read_remotes(git: Git) -> CloneRemotes:
    """Raises `GitFailed`."""
    listed = re.findall(r"(?m)^(\S+)\t(\S+) \(fetch\)", await git.line("remote", "--verbose"))
    parsed = (parse_remote(name, url) for name, url in listed)
    wanted = r"^branch\..*\.(push)?remote$|^remote\.pushdefault$"
    printed = await git.line_or_empty("config", "--get-regexp", wanted)
    pairs = (line.partition(" ") for line in printed.splitlines())
    remotes = [await _without_alias(each) for each in parsed if each]
    return CloneRemotes(tuple(remotes), {key: value for key, _, value in pairs})


def parse_remote(name: str, url: str) -> CloneRemote | None:
    """Read an HTTP or SSH URL. None if it does not end in `OWNER/NAME` on a server."""
    found = _URL.fullmatch(url) or _SCP_STYLE.fullmatch(url)
    if not (found and (path := _PATH.fullmatch(found["path"]))):
        return None
    parts = found.groupdict("")
    scheme, host, port = parts.get("scheme", ""), parts["host"].lower(), parts.get("port", "")
    try:
        _ = urlsplit(f"//{host}{port}").port
    except ValueError:  # There is no such address or port.
        return None
    is_http = scheme.startswith("http")
    if not is_http or host in _GITHUB_HOSTS:
        return CloneRemote(name, _server_at(host), path["repository"], is_http)
    server = f"{scheme}://{host}{'' if port == ':443' else port}/{path['folder']}".rstrip("/")
    return CloneRemote(name, server, path["repository"], is_http)


def _server_at(host: str) -> str:
    return GITHUB if host in _GITHUB_HOSTS else f"https://{host}"


async def _without_alias(remote: CloneRemote) -> CloneRemote:
    """Look a name such as `github-work` up in the user's SSH config. ssh connects to nothing."""
    if remote.is_http or remote.server == GITHUB:
        return remote
    with suppress(OSError), trio.move_on_after(_SSH_SECONDS):
        done = await trio.run_process(
            ["ssh", "-G", "--", remote.host],
            capture_stdout=True,
            stderr=subprocess.DEVNULL,
            check=False,
        )
        found = re.search(r"(?m)^hostname ([\w.-]+)$", os.fsdecode(done.stdout))
        # A full name is more often the forge's than the address that the config gives for it.
        if found and ("." not in remote.host or found[1] in _GITHUB_HOSTS):
            return replace(remote, server=_server_at(found[1]))
    return remote
