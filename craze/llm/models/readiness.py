"""Whether a native session could start here, judged from its files alone."""

import os
from collections.abc import Mapping
from typing import Literal, NamedTuple

from craze.errors import Failure
from craze.llm.auth.account import Account
from craze.llm.models.files import BrokenFile, native_dir
from craze.llm.models.loading import load_table
from craze.llm.models.table import HOW_TO_FUND, NO_KEY, ModelTable, Unfunded, UnknownModel
from craze.system.terminal_text import row_text


class Readiness(NamedTuple):
    state: Literal["ready", "needs_setup", "unavailable"]
    reason: str = ""
    fix: str = ""


def readiness(environ: Mapping[str, str] = os.environ) -> Readiness:
    try:
        directory = native_dir()
    except Failure:
        fix = "set HOME or CRAZE_HOME"
        return Readiness("unavailable", "no home directory for native's keys", fix)
    try:
        return _judged(load_table(directory, environ), Account(directory))
    except BrokenFile as error:  # Other machines see this reason, so it holds nothing of the file.
        fix = row_text(f"run craze auth list to see the error in {error.path}")
        return Readiness("unavailable", f"{error.path.name} cannot be read", fix)
    except Failure as error:
        return Readiness("unavailable", row_text(str(error)), "correct or unset that variable")


def _judged(table: ModelTable, account: Account) -> Readiness:
    try:
        table.start()
    except Unfunded:
        if account.is_plan_off():
            fix = 'run "craze auth login chatgpt" and allow plan usage, or store an API key'
            return Readiness("needs_setup", "ChatGPT plan usage is off", fix)
        return Readiness("needs_setup", NO_KEY, HOW_TO_FUND)
    except UnknownModel:
        if not account.has_plan():  # A session fetches the plan's list as it starts.
            fix = "add a model to models.toml, or pass --model PROVIDER/WIRE-ID"
            return Readiness("needs_setup", "no provider with a key has a model", fix)
    return Readiness("ready")
