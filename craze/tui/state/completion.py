"""Which popup, if any, the composer's draft calls for."""

from craze.tui.state.mentions import file_popup, mention_at_cursor
from craze.tui.state.popups import Popup
from craze.tui.state.slash import slash_popup
from craze.tui.state.view import SessionView


def current_popup(view: SessionView) -> Popup | None:
    if view.aside or view.child or view.search or view.focus or view.confirming:
        return None
    if view.in_shell_mode:
        return view.popup.over(None)
    word = mention_at_cursor(view.draft)
    return view.popup.over(file_popup(word, view.files) if word else slash_popup(view, view.draft))
