"""Which slash commands a session offers, and which popup completes the composer's draft."""

from craze.agents.slash.catalog import TERMINAL_COMMANDS
from craze.tui.state.draft import Draft
from craze.tui.state.mentions import file_popup, mention_at_cursor
from craze.tui.state.popups import MenuItem, Popup, matching, word_at_cursor
from craze.tui.state.session_view import SessionView
from protocol.control.settings import SlashRow

_KINDS = ("prompt", "method", "picker", "aside", "local", "unavailable")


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
    found.sort(key=lambda choice: choice.label.lower() != word.text.lower())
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
