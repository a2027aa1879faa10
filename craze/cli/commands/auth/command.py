"""`craze auth`: store the native agent's API keys, or sign in with ChatGPT."""

import os
import signal
from collections.abc import AsyncIterator
from typing import Annotated

import trio
from cyclopts import App, Parameter

from actors import open_tasks
from craze.cli.output.json_lines import Json, json_line
from craze.cli.secret_input import HiddenInput, hidden_input
from craze.cli.stderr import say, say_line
from craze.errors import Failure, UsageError
from craze.llm.auth.credentials import (
    Credential,
    connections,
    find_connection,
    ignored_entry_notes,
    key_file,
    remove_key,
    save_key,
    unusable_key_notes,
)
from craze.llm.models.files import native_dir
from craze.llm.models.table_loader import load_table
from craze.system.terminal_text import cells, pad_cells
from craze.system.units import counted
from protocol.frozen import frozen

auth = App(name="auth", version_flags=())
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ProviderName = Annotated[
    str, Parameter(help="A model provider's id or name: see craze auth list.")
]


@frozen
class ListedCredential:
    provider: str
    name: str
    connected: bool
    state: str
    """How it is connected, in words."""


class _Interrupted(Failure):
    def __init__(self, number: int) -> None:
        super().__init__("interrupted")
        self.exit_code = 128 + number


@auth.command(sort_key=1)
async def login(
    provider: _ProviderName = "",
    /,
    *,
    no_browser: Annotated[
        bool, Parameter(help="For chatgpt: open no browser, and take the pasted redirect address.")
    ] = False,
    agent: Annotated[
        str, Parameter(help="Run this agent's own login instead.", metavar="NAME")
    ] = "",
    method: Annotated[str, Parameter(help="With --agent: which of its logins.", metavar="ID")] = "",
) -> None:
    """Store a provider's API key, typed or piped in, or sign in with ChatGPT or to an agent."""
    if (agent and (provider or no_browser)) or (method and not agent):
        raise UsageError("--agent takes only --method, and --method needs --agent")
    if agent:
        from craze.cli.commands.auth.agent import log_in_to_agent

        await log_in_to_agent(agent, method)
    handled = [number for number in _ENDING if signal.getsignal(number) is not signal.SIG_IGN]
    with trio.open_signal_receiver(*handled or _ENDING) as signals, hidden_input() as typed:
        async with open_tasks() as tasks:
            tasks.start_soon(_raise_on_signal, signals)
            chosen = _named(provider) if provider else await _picked(typed)
            if chosen.signs_in:
                from craze.cli.commands.auth.chatgpt import log_in

                await log_in(typed, no_browser=no_browser)
            else:
                await _store_key(chosen, typed)


@auth.command(sort_key=2)
async def logout(provider: _ProviderName, /) -> None:
    """Remove a provider's stored key, or sign out of ChatGPT."""
    chosen = _named(provider)
    if chosen.signs_in:
        from craze.cli.commands.auth.chatgpt import log_out

        await log_out()
        return
    had_one = await remove_key(chosen.id)
    print(f"Removed the stored {chosen.name} key." if had_one else f"No stored {chosen.name} key.")
    if chosen.variable:
        print(f"{chosen.name} is still connected through {chosen.variable}.")


@auth.command(name="list", sort_key=3)
def list_providers(*, json: Json = False) -> None:
    """Show how each model provider is connected."""
    rows = connections()
    names = max((cells(row.name) for row in rows), default=0)
    ids = max((len(row.id) for row in rows), default=0)
    listed = [ListedCredential(row.id, row.name, row.connected, row.state) for row in rows]
    lines = (f"{pad_cells(row.name, names)}  {row.id.ljust(ids)}  {row.state}\n" for row in rows)
    print(json_line({"providers": listed}) if json else "".join(lines), end="", flush=True)
    for note in (*unusable_key_notes(), *_table_notes()):
        say(note, "note")


async def _raise_on_signal(signals: AsyncIterator[int]) -> None:
    raise _Interrupted(await anext(signals))


def _named(name: str) -> Credential:
    """Find a model provider by name. The error never repeats the name: it may be a pasted key."""
    if (found := find_connection(name)) is None:
        known = ", ".join(row.id for row in connections())
        raise UsageError(f"no model provider has that name; the providers are {known}")
    return found


async def _picked(typed: HiddenInput) -> Credential:
    """Ask the user to pick a model provider from a numbered list."""
    rows = [row for row in connections() if not row.keyless]
    if not typed.is_terminal or not rows:
        raise UsageError("name a provider, as craze auth list shows them")
    numbered = {str(number): row for number, row in enumerate(rows, 1)}
    for number, row in numbered.items():
        say_line(f"{number:>3}. {row.name}" + (" (connected)" if row.connected else ""))
    while True:
        typed.ask(f"Provider (1-{len(rows)}): ")
        if (answer := await typed.line()) is None:
            raise Failure("no provider was picked")
        typed.end_prompt(answer if answer in numbered else "")
        if answer in numbered:
            return numbered[answer]
        say_line("That is not a number on the list.")


async def _store_key(chosen: Credential, typed: HiddenInput) -> None:
    typed.ask(f"{chosen.name} API key: ")
    key = await typed.line() or ""
    typed.end_prompt()
    try:
        await save_key(chosen.id, key)
    except Failure as error:
        raise Failure(f"nothing was saved: {error}") from None
    print(f"Saved the {chosen.name} key in {key_file()}.", flush=True)
    if chosen.variable:
        print(f"{chosen.variable} is set in this environment; craze uses it before the stored key.")
    for note in (*unusable_key_notes(), *ignored_entry_notes(chosen.id)):
        say(note, "note")
    if chosen.id == "anthropic":
        await _fetch_claude_models()


async def _fetch_claude_models() -> None:
    from craze.llm.models.list_download import fetch_account_list

    try:
        count = len(await fetch_account_list("anthropic"))
    except Failure as error:
        say(f"Anthropic's model list was not fetched ({error}); a session will try again", "note")
    else:
        print(f"Fetched {counted(count, 'Anthropic model')}.")


def _table_notes() -> list[str]:
    """List what the user should know about their own table of models."""
    try:
        table = load_table(native_dir(), os.environ)
    except Failure as error:
        return [f"native sessions cannot start: {error}"]
    repeats = "repeats what craze ships; delete that to follow craze's updates"
    return [*(f"{entry} {repeats}" for entry in table.redundant), *table.warnings]
