"""The typed reasons why a session's work cannot be committed, synced or landed."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from craze.errors import Failure

BlockReason: TypeAlias = Literal[
    "no_worktree",
    "no_target",
    "target_diverged",
    "no_changes",
    "off_branch",
    "busy",
    "needs_input",
    "agent_failed",
    "conflict",
    "hook_failed",
    "message_refused",
    "check_failed",
    "checkout_overlap",
    "checkout_busy",
    "unsettled",
    "no_forge",
    "secret",
    "push_failed",
    "pull_closed",
    "pull_merged",
    "error",
]
"""docs/landing.md says what each means."""


class Blocked(Failure):
    """A landing, a sync or a push cannot go on. Its text is one line for the user."""

    def __init__(
        self,
        reason: BlockReason,
        text: str,
        *,
        files: Sequence[str] = (),
        output: str = "",
        prompt: str = "",
    ) -> None:
        """`output` is a hook's or a check's. `prompt` is given only if the agent could help."""
        super().__init__(text)
        self.reason: BlockReason = reason
        self.files, self.output, self.prompt = tuple(files), output, prompt

    @classmethod
    def of(cls, error: Exception) -> "Blocked":
        return error if isinstance(error, Blocked) else cls("error", str(error))
