"""`craze sandbox`: what the sandbox would allow, and what it has denied."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from craze.agents.providers import resolve_provider
from craze.agents.sandboxing import policy_for
from craze.cli.flags.checks import exclusive, workspace_path
from craze.cli.report import say
from craze.cli.subjects import find_subject
from craze.errors import Failure, UsageError
from craze.store.config import Config, load_config
from craze.system.terminal_text import inert
from craze.workspace.sandbox.policy import Policy
from craze.workspace.sandbox.rules import expanded

_DENIALS = 'sender == "Sandbox" AND eventMessage CONTAINS "deny"'
_Text = str | None

sandbox = App(name="sandbox")


@sandbox.command(
    help="Predict whether the sandbox allows an access. With no question, list its rules."
)
def explain(
    *,
    path: Annotated[_Text, Parameter(help="A file or directory.", metavar="PATH")] = None,
    op: Annotated[
        Literal["read", "write"] | None, Parameter(help="read or write.", metavar="OP")
    ] = None,
    host: Annotated[_Text, Parameter(help="A host to connect to.", metavar="HOST")] = None,
    provider: Annotated[_Text, Parameter(help="For this agent.", metavar="ID")] = None,
    workspace: Annotated[_Text, Parameter(help="Working here.", metavar="DIR")] = None,
    session: Annotated[_Text, Parameter(help="For this session.", metavar="ID")] = None,
) -> None:
    exclusive(path=path is not None, host=host is not None)
    exclusive(session=session, provider=provider)
    exclusive(session=session, workspace=workspace)
    if (path is None) != (op is None) or "" in (path, host):
        raise UsageError("ask either --path PATH --op read|write, or --host HOST")
    policy = _policy(load_config(), session, provider, workspace)
    if path and op:
        verdict, question = policy.judge_path(expanded(path), op), f"{op} {expanded(path)}"
    elif host:
        verdict, question = policy.judge_host(), f"connect to {host}"
    else:
        return _print(*(rule.described() for rule in policy.rules), policy.judge_host().reason)
    _print(f"{verdict.outcome}: {question}: {verdict.reason}")


@sandbox.command(help="Show the denials that the system records.")
def watch(
    *, recent: Annotated[bool, Parameter(help="Show the last ten minutes, and exit.")] = False
) -> None:
    if sys.platform != "darwin":
        raise Failure(
            "bubblewrap records no denials: an agent just sees a missing file, a read-only "
            "file system or no network; craze sandbox explain predicts which"
        )
    mode = ("show", "--last", "10m") if recent or not sys.stdout.isatty() else ("stream",)
    os.execv("/usr/bin/log", ["log", *mode, "--style", "compact", "--predicate", _DENIALS])


def _policy(config: Config, session: _Text, provider: _Text, workspace: _Text) -> Policy:
    hidden: tuple[str, ...] = ()
    is_on = config.sandbox.enabled
    if session:
        subject = find_subject(session)
        provider, workspace = subject.provider, subject.workspace
        if subject.row:
            hidden, is_on = (
                subject.row.saved_launch.hidden_paths,
                bool(subject.row.saved_launch.sandbox),
            )
    chosen = resolve_provider(provider, config).provider
    policy = policy_for(chosen, Path(workspace_path(workspace)), config, hidden)
    if not is_on:
        say("the sandbox is off here; this is what --sandbox would do", "craze sandbox explain")
    return policy


def _print(*lines: str) -> None:
    for line in lines:
        print(inert(os.fsencode(line).decode("utf-8", "replace")).replace("\n", " "))
