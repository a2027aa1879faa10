"""Every fuzz target by name: `make test` gives each to hypothesis, and `make fuzz` to atheris."""

from tests.fuzz import message_targets as messages
from tests.fuzz import text_targets as text

TARGETS = {
    target.__name__: target
    for target in (
        text.lines,
        text.json_rpc,
        text.sse,
        text.handles,
        text.durations,
        text.key_scripts,
        text.terminal_text,
        text.config,
        messages.control_requests,
        messages.acp_updates,
        messages.model_streams,
    )
}
