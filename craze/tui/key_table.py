"""The table of default keys. Key handling, hints, `/help` and the manual all read it."""

from typing import NamedTuple

TITLES = {
    "anywhere": "Anywhere",
    "session": "In a session",
    "editing": "Editing text",
    "menu": "Menus and dialogs",
    "queue": "On a queued message",
    "agents": "Sub-agents",
    "card": "At a card",
    "list": "The session list",
}
_ROWS = {
    "anywhere": (
        ("interrupt", "ctrl+c", "clear the text; else cancel the turn; idle: quit"),
        ("quit", "ctrl+d", "with no text, end the session or quit the list"),
        ("detach", "ctrl+q", "quit and leave the session running"),
    ),
    "session": (
        ("send", "enter", "send, or queue during a turn"),
        ("newline", "alt+enter ctrl+j shift+enter", "new line"),
        ("send_now", "ctrl+l", "interject, or cancel the turn and send"),
        ("unsent_send", "alt+s", "send the oldest unsent prompt"),
        ("unsent_remove", "alt+x", "discard the oldest unsent prompt"),
        ("cancel", "esc", "close what is open, else cancel the turn"),
        ("next_mode", "shift+tab", "next mode"),
        ("rows_up", "up", "go to the queue; else earlier prompts"),
        ("rows_down", "down", "go to the sub-agents; else later prompts"),
        ("sessions", "left", "open the session list (empty composer)"),
        ("history", "ctrl+r", "search earlier prompts"),
        ("editor", "ctrl+x", "edit the draft in $EDITOR"),
        ("paste", "ctrl+v alt+v", "paste an image, else text"),
        ("copy", "ctrl+y", "copy the selection, else the last reply"),
        ("page_up", "pgup", "scroll up a page"),
        ("page_down", "pgdn", "scroll down a page"),
        ("top", "ctrl+home", "scroll to the start"),
        ("bottom", "ctrl+end", "scroll to the end"),
        ("find", "ctrl+s", "find in the transcript"),
        ("expand", "ctrl+o", "expand or fold all thoughts, output and diffs"),
        ("expand_row", "alt+o", "expand or fold the lowest such row in view"),
        ("tasks", "ctrl+t", "cycle the tasks panel"),
        ("theme", "ctrl+g", "pick a theme"),
    ),
    "editing": (
        ("char_left", "left ctrl+b", "back a character"),
        ("char_right", "right ctrl+f", "forward a character"),
        ("word_left", "alt+b ctrl+left alt+left", "back a word"),
        ("word_right", "alt+f ctrl+right alt+right", "forward a word"),
        ("line_start", "home ctrl+a", "start of the line"),
        ("line_end", "end ctrl+e", "end of the line"),
        ("line_up", "ctrl+p", "previous line"),
        ("line_down", "ctrl+n", "next line"),
        ("erase_left", "backspace", "delete back"),
        ("erase_right", "delete", "delete forward"),
        ("erase_word_left", "ctrl+w alt+backspace", "delete a word back"),
        ("erase_word_right", "alt+d", "delete a word forward"),
        ("erase_to_start", "ctrl+u", "delete to the start of the line"),
        ("erase_to_end", "ctrl+k", "delete to the end of the line"),
        ("undo", "ctrl+_", "undo"),
    ),
    "menu": (
        ("menu_up", "up ctrl+p", "previous row"),
        ("menu_down", "down ctrl+n", "next row"),
        ("menu_page_up", "pgup", "previous page"),
        ("menu_page_down", "pgdn", "next page"),
        ("menu_left", "left", "previous value"),
        ("menu_right", "right", "next value"),
        ("menu_next", "tab", "complete, or go to the next field"),
        ("menu_previous", "shift+tab", "go to the previous field"),
        ("menu_toggle", "space", "tick one of several answers"),
        ("menu_accept", "enter", "choose"),
        ("menu_close", "esc", "close"),
    ),
    "queue": (
        ("queue_edit", "enter", "edit it"),
        ("queue_send", "ctrl+l", "send it now"),
        ("queue_remove", "backspace delete", "remove it"),
        ("queue_earlier", "shift+up alt+up", "move it up"),
        ("queue_later", "shift+down alt+down", "move it down"),
    ),
    "agents": (
        ("agent_open", "enter", "open its transcript"),
        ("agent_stop", "delete backspace", "stop it"),
        ("agent_next", "tab", "view the next one"),
        ("agent_previous", "shift+tab", "view the previous one"),
        ("agent_leave", "esc left", "back to the session"),
    ),
    "card": (
        ("card_down", "down alt+down", "go to the first answer, or the next"),
        ("card_up", "up alt+up", "go to the last answer, or the previous"),
        ("allow", "ctrl+alt+y", "allow once, or accept the plan"),
        ("allow_always", "ctrl+alt+a", "allow always"),
        ("reject", "ctrl+alt+n", "reject"),
    ),
    "list": (
        ("list_open", "enter right", "open the session; with text, start one"),
        ("list_back", "esc left", "go back"),
        ("list_stop", "ctrl+x", "cancel its turn; idle, twice: close it; saved: mark it read"),
        ("list_group", "ctrl+s", "group by directory or by state"),
        ("list_filter", "ctrl+f", "find sessions, and text in their transcripts"),
        ("list_preview", "ctrl+o", "show or hide the preview"),
        ("list_allow", "ctrl+y", "allow what it asks, once"),
        ("list_reject", "ctrl+r", "reject what it asks"),
        ("list_paste", "ctrl+v", "paste text"),
    ),
}
LAYERS = (
    ("anywhere", "session", "editing"),
    ("anywhere", "menu", "editing"),
    ("anywhere", "queue"),
    ("anywhere", "agents"),
    ("anywhere", "card", "editing"),
    ("anywhere", "list", "editing"),
)
"""The sets of scopes that are active together. Two actions in one set may not share a new key."""


class Binding(NamedTuple):
    action: str
    """The name that handlers use, and that `[keys]` in the config rebinds."""
    keys: str
    meaning: str


TABLE = {scope: tuple(Binding(*row) for row in rows) for scope, rows in _ROWS.items()}
