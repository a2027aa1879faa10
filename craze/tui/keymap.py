"""`Keymap`: the key table with the user's `[keys]` applied, and dispatch of keys to handlers."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from craze.system.terminal_text import row_text
from craze.tui.events import Key
from craze.tui.key_table import LAYERS, TABLE

_MODIFIERS = ("ctrl", "alt", "shift")
_NAMED = re.compile(
    r"enter|esc|tab|space|backspace|delete|insert|up|down|left|right|home|end|pgup|pgdn|f\d\d?"
)
_SYNONYMS = {
    "meta": "alt",
    "escape": "esc",
    "return": "enter",
    "pageup": "pgup",
    "pagedown": "pgdn",
}
_GLYPHS = {"up": "↑", "down": "↓", "left": "←", "right": "→"}
_DEFAULTS = {row.action: tuple(row.keys.split()) for rows in TABLE.values() for row in rows}
_ANSWERING = {*(row.action for row in TABLE["card"]), "list_allow", "list_reject"}
_AWAY_FROM_TEXT = {"menu_toggle", *(row.action for row in TABLE["review"])}
"""The actions that apply only while no text is being typed, and so may have a letter."""
_CHORD_OR_ARROW = re.compile(
    r"(ctrl|alt)\+(?!.*(enter|tab|space|backspace|delete)$|[hijm]$).+|(shift\+)?(f\d\d?|up|down)"
)
"""The keys that may answer an ask. A terminal sends ctrl+h, i, j and m for ordinary keys."""

PASS = False
"""A handler returns this to decline a key, which then goes to the next handler bound to it."""


class Keymap:
    """The keys of each action. A bad binding in `wanted` is ignored, and listed in `problems`."""

    def __init__(self, wanted: Mapping[str, Sequence[str]] | None = None) -> None:
        self.problems: list[str] = []
        self._keys = dict(_DEFAULTS)
        for action, names in (wanted or {}).items():
            self._rebind(action, names)
        # Undoing one clash brings a default back, which may clash in turn.
        while clash := next(self._clashes(), None):
            action, key, other = clash
            self._refuse(action, f"{key} is also the key for {other}")
            self._keys[action] = _DEFAULTS[action]

    def keys(self, action: str) -> tuple[str, ...]:
        return self._keys[action]

    def label(self, action: str) -> str:
        """Return the action's first key, spelled for a hint."""
        return next(map(key_label, self._keys[action]), "(no key)")

    def means(self, key: Key, action: str) -> bool:
        """Return whether `key` is bound to `action`."""
        return key.name in self._keys[action]

    def dispatch(self, key: Key, handlers: Mapping[str, Callable[[], object]]) -> bool:
        """Run the first handler for `key` that does not `PASS`. Return whether there was one."""
        return any(self.means(key, name) and run() is not PASS for name, run in handlers.items())

    def _rebind(self, action: str, names: Sequence[str]) -> None:
        keys = tuple(map(canonical, names))
        if action not in _DEFAULTS:
            self._refuse(action, "there is no such action")
        elif "" in keys:
            self._refuse(action, f"{row_text(names[keys.index('')], 40)!r} is not a key")
        elif typed := [key for key in keys if _is_needed_for_typing(key, action)]:
            self._refuse(action, f"{typed[0]} is needed for typing")
        else:
            self._keys[action] = keys

    def _refuse(self, action: str, why: str) -> None:
        self.problems.append(f"config.toml: keys.{action} is ignored: {why}")

    def _clashes(self) -> Iterator[tuple[str, str, str]]:
        """Yield `(action, key, other action)` for each rebound key that another action also has."""
        for scopes in LAYERS:
            actions = [row.action for scope in scopes for row in TABLE[scope]]
            for action in actions:
                for key in sorted(set(self._keys[action]) - set(_DEFAULTS[action])):
                    others = (each for each in actions if key in self._keys[each])
                    yield from ((action, key, other) for other in others if other != action)


def canonical(name: str) -> str:
    """Return a key's standard name, such as `ctrl+l` for `Ctrl-L`, or `""` if it is no key."""
    *held, last = re.split(r"(?<=\w)[-+ ](?=.)", name.strip())
    modifiers = {_SYNONYMS.get(word.lower(), word.lower()) for word in held}
    if len(last) != 1 or "ctrl" in modifiers:
        last = _SYNONYMS.get(last.lower(), last.lower())
    if not modifiers <= set(_MODIFIERS) or not (len(last) == 1 or _NAMED.fullmatch(last)):
        return ""
    return "+".join([*(each for each in _MODIFIERS if each in modifiers), last])


def key_label(name: str) -> str:
    held, plus, last = name.rpartition("+")
    return held + plus + _GLYPHS.get(last, last)


def _is_needed_for_typing(key: str, action: str) -> bool:
    """Return whether binding `key` to `action` would get in the way of typing.

    Actions that answer an ask are held to a stricter rule, so that typing never approves anything.
    """
    if action in _ANSWERING:
        is_bare_arrow = key in ("up", "down") and not action.startswith("card_")
        return is_bare_arrow or not _CHORD_OR_ARROW.fullmatch(key)
    return bool(Key(key).text) and action not in _AWAY_FROM_TEXT
