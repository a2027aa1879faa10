"""The colour themes. Each gives a colour to every role that a style can name."""

from protocol.frozen import frozen

DEFAULT = "craze-dark"
_ROLES = "bg fg dim bright border accent teal ok warn err purple"
_COLOURS = {
    "craze-dark": "0c0c11 c9c9d4 82829a e2e2ea 24242f e8a33d 3fc8c8 6fbf73 e8a33d e06c75 bb9af7",
    "craze-light": "f6f6f2 2a2a33 7a7a8c 101018 d8d8d0 b8760f 137f7f 3f8a45 b8760f b8404a 7a4fbf",
    "tokyo-night": "1a1b26 a9b1d6 565f89 c0caf5 292e42 7aa2f7 7dcfff 9ece6a e6c248 f7768e bb9af7",
    "dark": "1c1c1c d0d0d0 808080 e4e4e4 3a3a3a 5f87d7 5fafd7 87af5f e6c850 d75f5f af87d7",
    "light": "fafafa 383a42 a0a1a7 101010 d4d4d4 4078f2 0184bc 50a14f c89614 e45649 a626a4",
    "catppuccin": "1e1e2e cdd6f4 6c7086 f5f5ff 313244 89b4fa 89dceb a6e3a1 f9e2af f38ba8 cba6f7",
    "gruvbox": "282828 ebdbb2 928374 fbf1c7 3c3836 fabd2f 83a598 b8bb26 fabd2f fb4934 d3869b",
}
_ALIASES = {
    "craze": "craze-dark",
    "crazedark": "craze-dark",
    "crazelight": "craze-light",
    "tokyo": "tokyo-night",
    "tokyonight": "tokyo-night",
}
_BLENDS = {
    "selection": ("accent", "bg", 0.25),
    "added": ("ok", "bg", 0.13),
    "removed": ("err", "bg", 0.13),
    "added_word": ("ok", "bg", 0.32),
    "removed_word": ("err", "bg", 0.32),
    "panel": ("border", "bg", 0.6),
    "faint": ("dim", "border", 0.6),
}
"""Roles that are mixed from two others, with the share of the first."""
NAMES = tuple(_COLOURS)


@frozen
class Theme:
    name: str

    def rgb(self, role: str) -> tuple[int, ...]:
        if role in _BLENDS:
            top, base, share = _BLENDS[role]
            pairs = zip(self.rgb(top), self.rgb(base), strict=True)
            return tuple(round(over * share + under * (1 - share)) for over, under in pairs)
        return tuple(bytes.fromhex(_COLOURS[self.name].split()[_ROLES.split().index(role)]))

    def hex(self, role: str) -> str:
        return "#" + bytes(self.rgb(role)).hex()


def find_theme(name: str) -> Theme | None:
    name = name.strip().lower().replace("_", "-")
    name = _ALIASES.get(name, name)
    return Theme(name) if name in _COLOURS else None
