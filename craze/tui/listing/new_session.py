"""The list's input: a prompt starts a session in the background, and a command sets how."""

from contextlib import suppress
from functools import partial

from craze.client.session import OutcomeUnknown
from craze.errors import Failure
from craze.store.history import add_to_history
from craze.tui.listing import reaching
from craze.tui.listing.controller import ListController
from craze.tui.listing.directories import place_popup, resolve
from craze.tui.listing.input_parser import flag_popup, read_dispatch
from craze.tui.listing.overrides import COMMANDS, described
from craze.tui.open_session import SessionTarget
from craze.tui.state.draft import Draft
from craze.tui.state.items import place_name
from craze.tui.state.listing import DirectoryChoice
from craze.tui.state.mentions import mention_at_cursor
from craze.tui.state.popups import Popup, word_at_cursor
from protocol.control.launch import LaunchSpec
from protocol.errors import ExpectedError

_RECENT_DIRECTORIES = 10


def refresh(desk: ListController) -> None:
    """Bring the popup and the words on the rule up to date with the draft."""
    view, draft = desk.view, desk.view.draft
    view.spec = read_dispatch(draft.text).onto(desk.overrides.applied(desk.visits.inherited_spec()))
    popup = desk.overrides.popup(draft.text, view.spec, desk.stage.now())
    popup = popup or _leading_popup(desk)
    view.popup = None if view.filter else view.popup_cursor.over(popup)
    where = "?"
    with suppress(Failure):
        where = place_name(*_place(desk))
    view.target = (where, *described(view.spec))


def submit(desk: ListController) -> None:
    """Raises `Failure`, and then the draft stays."""
    view = desk.view
    name, _, value = view.draft.text.strip().partition(" ")
    if name.startswith("/") and name[1:] in COMMANDS:
        return _command(desk, name[1:], value.strip())
    place, dispatch = _place(desk), read_dispatch(view.draft.text)
    dispatch.check(view.spec)
    failing = f"could not start a session in {place_name(*place)}"
    typed, view.draft = view.draft.text, Draft()
    if dispatch.prompt:
        view.starting += 1
        desk.spawn(partial(_start, desk, place, view.spec, dispatch.prompt, typed), failing)
    else:
        desk.spawn(partial(_open_unstarted, desk, place, view.spec), failing)


def _leading_popup(desk: ListController) -> Popup | None:
    """For a word that comes ahead of the prompt."""
    mention = mention_at_cursor(desk.view.draft)
    word = mention or word_at_cursor(desk.view.draft)
    before = read_dispatch(desk.view.draft.text[: word.start])
    if before.prompt or (mention and before.directory is not None):
        return None
    return place_popup(word, _known(desk), _base(desk)) if mention else flag_popup(word)


def _command(desk: ListController, name: str, value: str) -> None:
    view = desk.view
    if name == "exit":
        desk.leaving.publish("quit")
    elif not value:
        view.draft.set(f"/{name} ")
    else:
        desk.overrides.choose(name, value, view.spec, desk.stage.now())
        view.draft = Draft()
        view.tell(f"{name} → {value}")


async def _start(
    desk: ListController, place: DirectoryChoice, spec: LaunchSpec, prompt: str, typed: str
) -> str:
    """The input is free meanwhile. A prompt that fails comes back, ahead of what it holds."""
    view, machine = desk.view, desk.feed.machines[place.machine]
    add_to_history(prompt)
    try:
        await reaching.start(desk.visits.launcher, machine, place.workspace, spec, prompt)
    except OutcomeUnknown:
        return "may have started — check the list"
    except ExpectedError:
        view.draft.set(f"{typed}\n{view.draft.text}" if view.draft.text else typed)
        raise
    finally:
        view.starting -= 1
        desk.feed.neighbours.look_now()
    return f"started in {'a worktree of ' * (spec.worktree is not None)}{place_name(*place)}"


async def _open_unstarted(desk: ListController, place: DirectoryChoice, spec: LaunchSpec) -> str:
    machine = desk.feed.machines[place.machine]
    here = partial(desk.visits.launcher.start, workspace=place.workspace, spec=spec)
    start = here if machine.is_local else partial(reaching.created, machine, place.workspace, spec)
    await desk.visits.go(
        SessionTarget(start, place.workspace, spec.provider, "unstarted", place.machine)
    )
    desk.leaving.publish("session")
    return ""


def _place(desk: ListController) -> DirectoryChoice:
    view = desk.view
    if token := read_dispatch(view.draft.text).directory:
        return resolve(token, _known(desk), desk.feed.machines, _base(desk))
    return DirectoryChoice(item.machine, item.workspace) if (item := view.current) else view.home


def _known(desk: ListController) -> list[DirectoryChoice]:
    running = [
        DirectoryChoice(item.machine, item.workspace) for item in desk.view.items if item.host_id
    ]
    recent = [*dict.fromkeys(DirectoryChoice("", row.cwd) for row in desk.feed.index)][
        :_RECENT_DIRECTORIES
    ]
    return [*dict.fromkeys([desk.view.home, *running, *recent])]


def _base(desk: ListController) -> str:
    """What a relative path starts from."""
    home = desk.view.home
    return desk.visits.launcher.workspace if home.machine else home.workspace
