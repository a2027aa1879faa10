"""Input events: keys, pastes and the mouse, independent of how a terminal encodes them."""

from typing import Literal, TypeAlias

from protocol.frozen import frozen

MouseAction: TypeAlias = Literal["press", "drag", "release", "hover", "wheel up", "wheel down"]


@frozen
class Key:
    name: str
    """A character, or a name such as `enter`, `ctrl+l`, `shift+tab`."""

    @property
    def text(self) -> str:
        """The character that the key types, or `""`."""
        return " " if self.name == "space" else self.name if len(self.name) == 1 else ""


@frozen
class Paste:
    text: str


@frozen
class Mouse:
    action: MouseAction
    x: int = 0
    y: int = 0

    @property
    def wheel(self) -> int:
        """-1 for a scroll up, 1 for a scroll down, and 0 for any other action."""
        return {"wheel up": -1, "wheel down": 1}.get(self.action, 0)


Input: TypeAlias = Key | Paste | Mouse
