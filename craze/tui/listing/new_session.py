"""Starting a session from the list's input line, on this machine or another."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from craze.client.host_starter import StartedHost
from craze.client.hub import create_call, create_session
from craze.client.machines.machine import Machine
from craze.client.prompting import remember_prompt
from craze.client.session import OutcomeUnknown, open_session
from craze.client.tui_launcher import Launcher
from craze.errors import Failure
from craze.fleet.listing.items import DirectoryChoice
from craze.tui.attached_session import SessionTarget
from craze.tui.listing.controller import ListController
from craze.tui.listing.input_parser import (
    directory_popup,
    flag_popup,
    parse_input,
    resolve_directory,
)
from craze.tui.listing.overrides import COMMANDS, describe_launch
from craze.tui.state.draft import Draft
from craze.tui.state.mentions import mention_at_cursor
from craze.tui.state.popups import Popup, word_at_cursor
from protocol.control.commands import Prompt
from protocol.control.hello import SENDER
from protocol.control.launch import LaunchSpec
from protocol.errors import ExpectedError


def refresh(controller: ListController) -> None:
    """Update the popup, and the label that says where and how the draft would start."""
    view, draft = controller.view, controller.view.draft
    parsed, item = parse_input(draft.text), view.current
    origin = item.origin if item else view.home_origin
    from_worktree = origin is not None and not parsed.directory
    view.spec = parsed.apply_to(
        controller.overrides.applied(controller.default_spec(), from_worktree=from_worktree)
    )
    popup = controller.overrides.popup(draft.text, view.spec, controller.screens.now())
    popup = popup or _leading_popup(controller)
    view.popup = None if view.filter else view.popup_cursor.over(popup)
    where = "?"
    with suppress(Failure):
        where = _target_directory(controller).name
    view.target = (where, *describe_launch(view.spec))


def submit(controller: ListController) -> None:
    """Run the typed command, or start a session with the typed prompt.

    With no prompt, an empty session opens instead. Raises `Failure`, and then the draft stays.
    """
    view = controller.view
    name, _, value = view.draft.text.strip().partition(" ")
    if name.startswith("/") and name[1:] in COMMANDS:
        _command(controller, name[1:], value.strip())
        return
    directory, parsed = _target_directory(controller), parse_input(view.draft.text)
    parsed.check(view.spec)
    error_prefix = f"could not start a session in {directory.name}"
    typed, view.draft = view.draft.text, Draft()
    if parsed.prompt:
        view.starting += 1
        controller.spawn(
            partial(_start, controller, directory, view.spec, parsed.prompt, typed), error_prefix
        )
    else:
        controller.spawn(partial(_open_unstarted, controller, directory, view.spec), error_prefix)


def _leading_popup(controller: ListController) -> Popup | None:
    """Return the popup for a directory or a flag, which may only come before the prompt."""
    mention = mention_at_cursor(controller.view.draft)
    word = mention or word_at_cursor(controller.view.draft)
    before = parse_input(controller.view.draft.text[: word.start])
    if before.prompt or (mention and before.directory is not None):
        return None
    return (
        directory_popup(word, _known_directories(controller), _base_directory(controller))
        if mention
        else flag_popup(word)
    )


def _command(controller: ListController, name: str, value: str) -> None:
    view = controller.view
    if name == "exit":
        controller.exit_reason.publish("quit")
    elif not value:
        view.draft.set(f"/{name} ")
    else:
        controller.overrides.choose(name, value, view.spec, controller.screens.now())
        view.draft = Draft()
        view.show_message(f"{name} → {value}")


async def _start(
    controller: ListController,
    directory: DirectoryChoice,
    spec: LaunchSpec,
    prompt: str,
    typed: str,
) -> str:
    """Start a session in the background, while the user goes on typing.

    If that fails, the prompt returns to the input line, ahead of any newer text.
    """
    view, machine = controller.view, controller.feed.machines[directory.machine]
    remember_prompt(prompt)
    try:
        await _start_with_prompt(
            controller.switcher.launcher, machine, directory.workspace, spec, prompt
        )
    except OutcomeUnknown:
        return "may have started — check the list"
    except ExpectedError:
        view.draft.set(f"{typed}\n{view.draft.text}" if view.draft.text else typed)
        raise
    finally:
        view.starting -= 1
        controller.feed.refresh_now()
    where = directory.name if spec.worktree is None else f"a worktree of {directory.name}"
    return f"started in {where}"


async def _open_unstarted(
    controller: ListController, directory: DirectoryChoice, spec: LaunchSpec
) -> None:
    """Show an empty session, whose host starts only when the first prompt is sent."""
    machine = controller.feed.machines[directory.machine]
    here = partial(controller.switcher.launcher.start, workspace=directory.workspace, spec=spec)
    start = (
        here
        if machine.is_local
        else partial(_create_remote_host, machine, directory.workspace, spec)
    )
    await controller.switcher.switch_to(
        SessionTarget(start, directory.workspace, spec.provider, "unstarted", directory.machine)
    )
    controller.exit_reason.publish("session")


def _target_directory(controller: ListController) -> DirectoryChoice:
    """Return the typed `@directory`, else the selected row's, else the last session's.

    A session in a worktree stands for its repository, so that no second agent joins it there.
    """
    view = controller.view
    if token := parse_input(view.draft.text).directory:
        return resolve_directory(
            token,
            _known_directories(controller),
            controller.feed.machines,
            _base_directory(controller),
        )
    return (
        item.place if (item := view.current) else DirectoryChoice.of(*view.home, view.home_origin)
    )


def _known_directories(controller: ListController) -> list[DirectoryChoice]:
    view = controller.view
    running = [item.place for item in view.items if item.host_id]
    recent = [DirectoryChoice("", each) for each in controller.feed.recent_directories()]
    return [*dict.fromkeys([DirectoryChoice.of(*view.home, view.home_origin), *running, *recent])]


def _base_directory(controller: ListController) -> str:
    """Return the directory that a relative path starts from."""
    home = controller.view.home
    return controller.switcher.launcher.workspace if home.machine else home.workspace


async def _start_with_prompt(
    launcher: Launcher, machine: Machine, workspace: str, spec: LaunchSpec, prompt: str
) -> None:
    """Start a session with its first prompt. Raises `OutcomeUnknown` if it may be running."""
    if not machine.is_local:
        call = create_call(await machine.remote_path(workspace), spec, prompt=prompt)
        created = await create_session(machine.hub_dialer(), call, "tui")
        if created.prompt != "accepted":
            raise (OutcomeUnknown if created.prompt == "unknown" else Failure)(created.prompt_error)
        return
    async with (
        launcher.start(workspace=workspace, spec=spec, prompt=prompt) as launched,
        open_session(launched.dialer, SENDER) as session,
    ):
        # The prompt is saved again under its session's id, so that a purge erases it.
        remember_prompt(prompt, session.row.session_id)
        await session.attach()
        try:
            await session.call(Prompt("queue", prompt))
        except OutcomeUnknown:
            launched.keep()
            raise
        launched.keep()


@asynccontextmanager
async def _create_remote_host(
    machine: Machine, workspace: str, spec: LaunchSpec
) -> AsyncIterator[StartedHost]:
    """Ask another machine's hub to create a session."""
    call = create_call(await machine.remote_path(workspace), spec)
    host_id = (await create_session(machine.hub_dialer(), call, "tui")).session.host_id
    yield StartedHost(machine.session_dialer(host_id), host_id)
