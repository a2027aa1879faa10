"""Which slash commands a session offers, and which popup completes the composer's draft."""

import difflib
import os
import re
from collections.abc import Sequence

from craze.agents.slash.catalog import ACTION_COMMANDS, TERMINAL_COMMANDS
from craze.tui.state.draft import Draft
from craze.tui.state.mentions import file_popup, mention_at_cursor
from craze.tui.state.popups import MenuItem, Popup, matching, word_at_cursor
from craze.tui.state.session_view import SessionView
from protocol.control.settings import SlashRow

_KINDS = ("prompt", "method", "picker", "aside", "local", "unavailable")
_COMMAND = re.compile(r"/([^\W\d][\w:-]{0,63})(?!\S)")


def available_commands(view: SessionView) -> list[SlashRow]:
    """Return the commands that can run here, built-ins first. The first with a name keeps it."""
    section = view.model.settings.slash
    rows = [*(section.items if section else ()), *TERMINAL_COMMANDS]
    by_name: dict[str, SlashRow] = {}
    for row in sorted(rows, key=lambda row: row.source != "builtin"):
        if row.run and row.run.kind in _KINDS and _is_available(row, view):
            by_name.setdefault(row.name.lower(), row)
    return list(by_name.values())


def invoked_command(view: SessionView, text: str) -> tuple[SlashRow, str] | None:
    """Return the built-in command that `text` runs and its argument, or None for a prompt."""
    if not text.startswith("/"):
        return None
    name, *rest = text.split(maxsplit=1)
    row = next(
        (row for row in available_commands(view) if f"/{row.name}".lower() == name.lower()), None
    )
    if row is None or row.run is None or row.run.kind == "prompt":
        return None
    is_one_line = "\n" not in text.strip()
    return (row, "".join(rest).strip()) if is_one_line or row.run.kind == "aside" else None


def typed_command(text: str) -> str:
    """Return the name of the command that `text` begins with, known or not, or else `""`."""
    return found[1] if (found := _COMMAND.match(text)) else ""


def unknown_command_text(name: str, known: Sequence[str]) -> str | None:
    """Say that `name` is no command, and which is nearest. None if it is one, or is a path."""
    if name.lower() in map(str.lower, known) or os.path.lexists(f"/{name}"):
        return None
    nearest = difflib.get_close_matches(name.lower(), known, 1)
    return f"there is no /{name}" + (f"; did you mean /{nearest[0]}?" if nearest else " here.")


ON_ANY_MACHINE = ("land", "sync", "pr")
"""The actions that also take a session of another machine."""


def unknown_command(view: SessionView, text: str) -> str | None:
    """Return what to tell the user if `text` begins with a command that this session lacks."""
    rows = available_commands(view)
    known = [name for row in rows for name in (row.name, row.qualified) if name]
    if not (name := typed_command(text)):
        return None
    if name not in known and any(row.name == name for row in TERMINAL_COMMANDS):
        where = "this session" if view.is_local else "a session of another machine"
        return f"/{name} is not available in {where}."
    return unknown_command_text(name, known)


def has_agents_commands(view: SessionView) -> bool:
    return any(row.source == "agent" for row in available_commands(view))


def slash_popup(view: SessionView, draft: Draft) -> Popup | None:
    word = word_at_cursor(draft)
    if not word.text.startswith("/") or draft.cursor == word.start:
        return None
    builtins_too = word.start == 0 and "\n" not in draft.text
    choices = [
        MenuItem(f"/{row.name} ", f"/{row.name}", _about(row))
        for row in available_commands(view)
        if builtins_too or row.source != "builtin"
    ]
    found = matching(choices, word.text[1:])
    return Popup(word, found) if found else None


def _about(row: SlashRow) -> str:
    hint = row.run.arg_hint if row.run else ""
    return f"{row.description}  ‹{hint}›" if hint else row.description


def _is_available(row: SlashRow, view: SessionView) -> bool:
    needs = {
        "": True,
        "stop": view.can.stop,
        "aside": view.can.aside,
        "effort": view.config.effort is not None,
    }
    local = {"sessions": view.has_list, "new": view.may_start_others, "detach": view.is_detached}
    local |= dict.fromkeys(("review", "diff", "rewind"), view.can.checkpoints)
    local |= dict.fromkeys((row.name for row in ACTION_COMMANDS), view.is_local)
    local |= dict.fromkeys(ON_ANY_MACHINE, True)
    local |= dict.fromkeys(("fork", "delete", "purge"), view.is_local and view.has_list)
    local["permissions"] = view.can.permissions
    is_local = row.run is not None and row.run.kind == "local"
    return needs.get(row.requires, False) and (not is_local or local.get(row.name, True))


def current_popup(view: SessionView) -> Popup | None:
    """Return the popup of commands or files that the draft calls for, if any."""
    if view.aside or view.viewed_agent or view.search or view.focus or view.confirming:
        return None
    if view.in_shell_mode:
        return view.popup.over(None)
    word = mention_at_cursor(view.draft)
    return view.popup.over(file_popup(word, view.files) if word else slash_popup(view, view.draft))
