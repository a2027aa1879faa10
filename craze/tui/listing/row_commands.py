"""The slash commands that act on the list's selected row, such as `/land`."""

from craze.agents.slash.catalog import ACTION_COMMANDS, REVIEW
from craze.errors import Failure
from craze.tui.listing.controller import ListController
from craze.tui.listing.overrides import COMMANDS
from craze.tui.listing.row_actions import review_selected
from craze.tui.state.draft import Draft
from craze.tui.state.slash import ON_ANY_MACHINE, typed_command, unknown_command_text

_NAMES = [row.name for row in (REVIEW, *ACTION_COMMANDS)]


def run_row_command(controller: ListController) -> bool:
    """Run the typed command on the selected row. Return False if the text is for a new session.

    Raises `Failure`, and then the draft stays. An unknown command goes through the second time.
    """
    view, text = controller.view, controller.view.draft.text.strip()
    name = typed_command(view.draft.text)
    if name.lower() in _NAMES:
        if (item := view.current) is None:
            raise Failure(f"/{name} acts on the selected session, and none is selected")
        if item.machine and name.lower() not in (REVIEW.name, *ON_ANY_MACHINE):
            raise Failure(f"/{name} cannot act on a session of {item.machine}: run it there")
        argument = text[len(name) + 1 :]
        if name.lower() == REVIEW.name:
            if argument:
                raise Failure(f"/{name} takes nothing here; a space before it makes it a prompt")
            review_selected(controller)
        else:
            controller.switcher.actions.run(
                name.lower(),
                item.session_id,
                argument,
                lambda _: controller.feed.refresh_now(),
                machine=item.machine,
            )
        view.draft = Draft()
        return True
    unknown = name and unknown_command_text(name, [*_NAMES, *COMMANDS])
    if unknown and controller.questioned != text:
        controller.questioned, enter = text, controller.keys.label("list_open")
        raise Failure(f"{unknown} {enter} again starts a session with it")
    return False
