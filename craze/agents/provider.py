"""One row of the provider table: all that craze knows of an agent before it runs."""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal, TypeAlias

from protocol.frozen import frozen

Kind: TypeAlias = Literal["acp", "native", "text", "codex-cli", "claude-cli", "pi-cli"]
DialectName: TypeAlias = Literal["standard", "cursor", "grok"]


@frozen
class Provider:
    id: str
    label: str
    programs: tuple[str, ...] = ()
    """The names to look for on `PATH`, best first."""
    arguments: tuple[str, ...] = ()
    bypass_arguments: tuple[str, ...] = ()
    """Used in place of `arguments` when the agent is to run everything without asking."""
    kind: Kind = "acp"
    dialect: DialectName = "standard"
    needs: str = ""
    """Another program that must be installed, because this one runs it."""
    asks: bool = False
    """The config says that it asks for permission before every change."""
    call_delay: float | None = None
    """How many seconds late it reports a tool call. None if it may not report them at all."""
    whole_file_diffs: bool = False
    """Its diffs hold whole files, so their lines can be numbered from 1."""
    keeps_directory: bool = False
    """A session that it loads stays in its first directory, even if that is gone."""
    install: str = ""
    """The command that installs it."""
    login: str = ""
    """The command that logs in."""
    resume_command: str = ""
    """The command that goes on with a conversation in the agent's own program, given its id."""
    listed: Literal["always", "installed", "with_all", "picker"] = "installed"
    """When lists show it: always, once installed, only with `--all`, or only in the picker."""
    note: str = ""
    """A line that the picker shows under it."""
    is_tour: bool = False
    """It only shows craze off. It is listed last, and offered when nothing else can start."""
    greets_as: str = ""
    """The name in its ACP greeting, for an agent whose limits must be set up before it starts."""
    remembered: bool = True
    """Whether a successful start makes it the default."""
    needs_keychain: bool = False
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    fallback: tuple[str, ...] = ()
    """The providers that take over when it meets a usage limit."""
    configured: bool = False
    """Its binary or its whole command comes from `[agents]` in the config."""

    @property
    def has_replay(self) -> bool:
        """Whether it replays the conversation when it loads a session. A line adapter cannot."""
        return self.kind in ("acp", "native")
