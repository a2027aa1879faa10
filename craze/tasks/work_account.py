"""Gathers what a pull request's description says of a session, and what it must not say."""

import os
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import Path

import trio

from craze.agents.known_keys import keys_in_settings, known_keys, values_of_pool
from craze.client.fork_prompt import asked_in
from craze.client.machines.transfer import ask_machine, is_reachable, machine_of
from craze.errors import Failure
from craze.fleet.sessions import KnownSession, read_fleet, repository_root
from craze.forge.description import PublicText, WorkAccount
from craze.forge.profiles import saved_profiles
from craze.forge.secret_scan import SecretScanner, readable_credentials
from craze.store.config import load_config, pool_named
from craze.store.journal_events import EventReader
from craze.store.paths import craze_dir
from craze.store.turn_results import ResultStore
from craze.system.environment import home_directory
from craze.system.files import read_text
from craze.workspace.repository import real_path
from craze.workspace.worktrees.record import Worktree
from protocol.control.events import TurnEvent
from protocol.transcript import shell_context
from protocol.transfer import Keys, ReadKeys


def account_of(session: KnownSession) -> WorkAccount:
    """What the session was asked, said and checked. It blocks, and raises `Failure`."""
    newest_first = [result for _, result in ResultStore(session.id).results_after(0)]
    completed = [each for each in newest_first if each.status == "completed" and each.message]
    working = [each for each in completed if each.files] or completed[:1]
    checked = next((at for at, each in enumerate(newest_first) if each.check), None)
    return WorkAccount(
        asked=_first_prompt(session),
        replies=[*dict.fromkeys(each.message for each in reversed(working))],
        check=None if checked is None else newest_first[checked].check,
        is_check_stale=any(each.files for each in newest_first[:checked]),
    )


def _first_prompt(session: KnownSession) -> str:
    """The session's first prompt, or `""` if the journal was off."""
    for run in read_fleet().runs_of(session):
        with suppress(Failure):
            for _, event in EventReader(run.path, with_replay=False):
                if isinstance(event, TurnEvent) and event.turn.phase == "started":
                    return asked_in(shell_context.strip(event.turn.text))
    return ""


def keys_in_reach(session: KnownSession, environ: Mapping[str, str]) -> set[str]:
    """The keys of this machine that the session could have read. It blocks."""
    keys = {*known_keys(load_config(), environ), *(each.token for each in saved_profiles())}
    with suppress(Failure):  # The config may have lost the provider, and so its login.
        keys |= readable_credentials(session.provider, Path(session.workspace), sandboxed=True)
    return keys


async def keys_there(session: KnownSession) -> set[str]:
    """The keys that a session of another machine could have read there. Raises `Failure`."""
    copy, keys = session.copy, set[str]()
    if copy and copy.job:
        keys |= values_of_pool(load_config(), copy.launch.pool, os.environ)
        with suppress(Failure, OSError):  # The pool may have no config, or be gone.
            config = trio.Path(pool_named(copy.launch.pool, load_config()).config)
            keys.update(keys_in_settings(read_text(Path(await config.expanduser()))))
    if copy and is_reachable(copy):
        keys.update((await ask_machine(machine_of(copy), ReadKeys(session.id), Keys)).values)
    return keys


def public_text_of(session: KnownSession, worktree: Worktree, more_keys: Set[str]) -> PublicText:
    """Knows the keys and folders that this session could have written down. It blocks."""
    names = {
        Path(worktree.path): ".",
        repository_root(worktree.path): "[the clone]",
        craze_dir(): "[craze's folder]",
        home_directory(): "~",
    }
    spellings = {
        str(each): name for path, name in names.items() for each in (path, real_path(path))
    }
    longest_first = sorted(spellings.keys() - {"/"}, key=len, reverse=True)
    folders = {re.escape(each): spellings[each] for each in longest_first}
    return PublicText(SecretScanner.of(keys_in_reach(session, os.environ) | more_keys), folders)
