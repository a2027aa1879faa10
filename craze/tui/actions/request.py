"""`ActionRequest`: what an action is asked to do, and to which session."""

from collections.abc import Mapping

from craze.client.tui_launcher import Launcher
from craze.fleet.sessions import KnownSession
from craze.tui.state.action import TextOption
from craze.tui.state.draft import Draft
from protocol.frozen import frozen

WORDS = "words"
"""The key in `flags` of the text that follows them."""


@frozen
class ActionRequest:
    session: KnownSession
    flags: Mapping[str, str]
    launcher: Launcher | None
    must_keep: bool
    """The TUI has no list to go to, and would end with the session."""

    def text_option(self, label: str, flag: str, default: str) -> TextOption:
        """An option that starts with the flag's value."""
        return TextOption(label, Draft.of(self.flags.get(flag, "")), default)
