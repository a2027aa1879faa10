"""Opening a session's sandbox, and building the command lines that run in it.

Opening runs a trial command. If the sandbox does not work, that raises, and nothing runs
unconfined.
"""

import os
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from actors import Started
from craze.errors import Failure
from craze.store.attachments import attachments_dir, link_attachments
from craze.store.paths import runtime_bases
from craze.system.child import run_for_error
from craze.system.directories import make_directories, private_directory
from craze.system.environment import NO_EDITOR, SANDBOX_VARIABLE
from craze.system.files import os_error_text
from craze.workspace.repository import real_path
from craze.workspace.sandbox.agent_state import folders_to_make
from craze.workspace.sandbox.bubblewrap import Bubblewrap
from craze.workspace.sandbox.git_rules import private_git_of
from craze.workspace.sandbox.policy import Policy
from craze.workspace.sandbox.policy_builder import (
    SandboxRequest,
    build_policy,
    read_only_policy,
    without_writes,
)
from craze.workspace.sandbox.private_folders import PrivateFolders
from craze.workspace.sandbox.private_git import PrivateGit
from craze.workspace.sandbox.proxy import serve_proxy
from craze.workspace.sandbox.seatbelt import Seatbelt
from craze.workspace.sandbox.storage import make_scratch, record_denial
from protocol.frozen import frozen

# Node.js ignores a proxy without the first, and with it version 22 warns at every start.
_NODE_USES_PROXY = {"NODE_USE_ENV_PROXY": "1", "NODE_NO_WARNINGS": "1"}


@frozen
class Sandbox:
    request: SandboxRequest
    folders: PrivateFolders
    backend: Bubblewrap | Seatbelt
    git: PrivateGit | None = None

    @property
    def policy(self) -> Policy:
        return self.folders.policy

    def confine(self, argv: Sequence[str], *, keep: Collection[str] = ()) -> list[str]:
        """The command line that runs `argv` in the sandbox.

        It unsets each of this process's variables that the policy does not list, except those in
        `keep`, which the caller sets itself. They are unset before the backend starts, since the
        backend's environment can be read from inside.
        """
        allowed = (*self.policy.variables, *NO_EDITOR, *keep)
        dropped = (name for name in os.environ if not any(fnmatchcase(name, p) for p in allowed))
        unset = (word for name in ("SSH_AUTH_SOCK", *dropped) for word in ("-u", name))
        added = {SANDBOX_VARIABLE: "1", **self.backend.variables(self.folders), **self._proxies()}
        return [
            *("/usr/bin/env", *unset, *(f"{name}={value}" for name, value in added.items())),
            # `env` would take a program with `=` in its path for a variable.
            *("/bin/sh", "-c", 'exec "$@"', "sandbox"),
            *self.backend.command(self.folders),
            *argv,
        ]

    def read_only(self) -> "Sandbox":
        """The same sandbox, in which only the provider's own state can be changed."""
        policy = without_writes(self.policy, self.request)
        return replace(self, folders=replace(self.folders, policy=policy))

    def let_in_attachments(self, text: str) -> str:
        """Make the attachments that the user's `text` names readable, and no others.

        Returns the text to give to the agent, with their paths as the sandbox sees them.
        """
        own = self.request.attachments
        link_attachments(text, own)
        if self.policy.shows(real_path(own)):
            return text.replace(f"{attachments_dir()}/", f"{own}/")
        return text

    async def serve(self, started: Started[None]) -> None:
        """Sync the branch, and then run the sandbox's proxy until cancelled."""
        with suppress(Failure):  # The first turn tries again, and tells the user.
            await self.sync_branch()
        started(None)
        if self.backend.listeners and self.policy.network:
            on_denied = partial(record_denial, self.request.session_id)
            await serve_proxy(self.backend.listeners, self.policy.network, on_denied)

    async def sync_branch(self) -> None:
        """Run `PrivateGit.sync`, if the sandbox has a private repository. Raises `Failure`."""
        try:
            if self.git:
                await self.git.sync(self.confine)
        except Failure as failure:
            raise Failure(f"the sandbox's commits cannot be copied: {failure}") from None

    def take_branch_notice(self) -> str:
        return self.git.take_notice() if self.git else ""

    def _proxies(self) -> dict[str, str]:
        if self.backend.listeners is None:
            return {}
        url = f"http://127.0.0.1:{self.backend.listeners.proxy.getsockname()[1]}"
        names = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "localhost,127.0.0.1,::1"}
        return {**names, **{name.lower(): names[name] for name in names}, **_NODE_USES_PROXY}


def open_sandbox(request: SandboxRequest) -> Sandbox:
    """Build the session's policy, and open a sandbox with it. Raises `Failure`."""
    _make_folders(request)
    git = private_git_of(real_path(request.workspace)) if request.platform == "linux" else None
    return _open(request, build_policy(request), git)


def open_read_only(request: SandboxRequest) -> Sandbox:
    """Open a sandbox with `read_only_policy`. Raises `Failure`."""
    _make_folders(request)
    return _open(request, read_only_policy(request), None)


def _make_folders(request: SandboxRequest) -> None:
    for base in runtime_bases():  # A folder that appeared later would not be hidden.
        with suppress(Failure):
            private_directory(base)
    needed = folders_to_make(request.needs, request.environ, real_path(request.workspace))
    for folder in (attachments_dir(), request.attachments, *needed):
        with suppress(OSError):  # The agent then says what it cannot write.
            make_directories(folder)


def _open(request: SandboxRequest, policy: Policy, git: PrivateGit | None) -> Sandbox:
    try:
        if git:
            git.create()
        folders = PrivateFolders(policy, make_scratch())
        folders.fill()
        backend = Seatbelt(folders) if sys.platform == "darwin" else Bubblewrap(policy.network)
        sandbox = Sandbox(request, folders, backend, git)
        if stderr := run_for_error(sandbox.confine(["/bin/sh", "-c", ":"])):
            raise Failure(backend.explained(stderr))
    except (Failure, OSError) as error:
        cause = f"{error.filename}: {os_error_text(error)}" if isinstance(error, OSError) else error
        raise Failure(f"the sandbox cannot be set up: {cause}") from None
    return sandbox
