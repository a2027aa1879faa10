"""What the user does, apart from how a terminal encodes it."""

from typing import Literal, TypeAlias

from protocol.frozen import frozen

MouseAction: TypeAlias = Literal["press", "drag", "release", "hover", "wheel up", "wheel down"]


@frozen
class Key:
    name: str
    """A character, or a name such as `enter`, `ctrl+l`, `shift+tab`."""

    @property
    def text(self) -> str:
        """What the key types, if anything."""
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
        """-1 for up, 1 for down, else 0."""
        return {"wheel up": -1, "wheel down": 1}.get(self.action, 0)


Input: TypeAlias = Key | Paste | Mouse
