"""Habits of particular agents, by the name that each gives itself."""

from collections.abc import Mapping

from protocol.frozen import frozen


@frozen(kw_only=True)
class Quirks:
    replay_noise: tuple[str, ...] = ()
    """How texts begin that the agent adds to a replay and nobody said."""
    replays_whole_prompts: bool = False
    """Two chunks in a row are two prompts, although no message id says so."""
    silence_is_failure: bool = False
    """It ends a turn that its model failed as though all were well, with no output."""
    mode_marker: str = ""
    """It announces a new mode as message text that begins with this."""
    rejection_ends_turn: bool = False
    """It cancels its turn when a permission is rejected."""


QUIRKS: Mapping[str, Quirks] = {
    "@agentclientprotocol/claude-agent-acp": Quirks(replay_noise=("[Request interrupted by user",)),
    "codex-acp": Quirks(replays_whole_prompts=True),
    "gemini-cli": Quirks(
        replay_noise=("<session_context>", "[Function Call:", "[Function Response:"),
        replays_whole_prompts=True,
        mode_marker="[MODE_UPDATE] ",
    ),
    "pi-acp": Quirks(replays_whole_prompts=True, silence_is_failure=True),
}
