"""Building a session's config, once, from the request, the user's config and any saved row.

A launch flag arrives in `request.spec`. `_resolve_spec` settles its final value, and
`configure_session` hands that to the agent, the journal's header and the rights record.
"""

import os
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from actors import Fence
from craze.agents.factory import agent_maker
from craze.agents.interface import AgentLaunch, Handover
from craze.agents.known_keys import known_keys
from craze.agents.permission_levels import known_obstacle, needs_restart
from craze.agents.provider import Provider
from craze.agents.providers import find_provider
from craze.client.fork_prompt import fork_prompt, prompt_after_move, prompt_in_new_job
from craze.errors import Failure
from craze.host.budget_setup import fallback_ledger, set_up_budgets
from craze.host.family import as_child, check_load
from craze.host.index_row import RequestRefused, RowSaver, restored_spec
from craze.host.journal_sync import JournalSync
from craze.host.workspace_setup import checkpointer_for, sandbox_for, with_branch_sync
from craze.session.config import SessionConfig, Title
from craze.store.callers import own_session_id
from craze.store.config import Config
from craze.store.earlier_runs import EarlierRuns, earlier_runs, session_runs
from craze.store.index_rules import LEFT_BEHIND, IndexRow
from craze.store.journal_lines import JournalHeader
from craze.store.journal_reader import unrun_prompts
from craze.store.paths import usage_limits_dir
from craze.store.process_groups import GroupFile
from craze.store.session_rights import RightsFile
from craze.store.turn_results import (
    RUN_ENDED,
    ResultStore,
    StoredPrompts,
    UnsentPrompt,
    with_journaled_output,
)
from craze.store.usage_limits import UsageLimitStore
from craze.system.ids import uuid7
from craze.system.redaction import Redactor
from craze.system.terminal_text import clean_title, row_text
from craze.workspace.checks import ShellChecks
from craze.workspace.repository import branch_at
from craze.workspace.trust import ensure_trust_file
from craze.workspace.worktrees.ports import port_variables_at
from protocol.control.events import NoticeEvent, Row
from protocol.control.launch import LaunchSpec
from protocol.control.rights import rights_of
from protocol.control.session_info import (
    Capabilities,
    Catalogs,
    ProviderName,
    RetryHorizon,
    SessionInfo,
)
from protocol.control.spawn import HostRequest
from protocol.times import format_time
from protocol.transcript.model import SessionModel


def _open_results(session_id: str, row: IndexRow | None, *, keeps_text: bool) -> ResultStore:
    """Open the session's result store, and add to it what only the journal has.

    That is the work of a turn whose host died, and the first release's unsent prompts.
    """
    store = ResultStore(session_id, keeps_text=keeps_text)
    if row and not store.folder.exists():
        waiting = tuple(
            UnsentPrompt(incarnation=row.incarnation, row=Row("", text), why=RUN_ENDED)
            for text in unrun_prompts(row.cwd, row.incarnation)
        )
        with suppress(Failure):  # The session reports this when its own first write fails.
            store.save_prompts(StoredPrompts(waiting=waiting))
    elif row:
        with suppress(Failure):
            if (state := store.state()).running:
                running = with_journaled_output(state.running, row.cwd)
                store.save_state(replace(state, running=running))
    return store


def _was_prompted(results: ResultStore | None) -> bool:
    with suppress(Failure):
        return not (results and results.state().never_prompted)
    return True


def _handover(
    row: IndexRow | None, provider: Provider, earlier: EarlierRuns, redactor: Redactor
) -> Handover | None:
    """A summary for a fresh conversation, if the agent's own is in another folder or job."""
    is_left_behind = row is not None and row.session_id == LEFT_BEHIND
    if not (row and (is_left_behind or (row.moved_from and provider.keeps_directory))):
        return None
    model = SessionModel()
    for seq, event in enumerate(earlier.history()[0].events(redactor.within), 1):
        model.fold(seq, event)
    if is_left_behind:
        return Handover("", prompt_in_new_job(model.main.entries[:]))
    return Handover(row.session_id, prompt_after_move(model.main.entries[:], row.moved_from))


HOST_CAPABILITIES = Capabilities(
    cancel=True,
    approvals=True,
    history_cursor=True,
    row_facts=True,
    presence=True,
    ask_detail=True,
    answer_text=True,
    notices=True,
    queue_move=True,
    row_watch=True,
    inbox=True,
    checks=True,
    results=True,
    permissions=True,
    holds=True,
)


Hosting: TypeAlias = Literal["detached", "in terminal", "one shot"]
"""Where a session runs: in `craze serve`, inside a TUI, or inside `craze prompt`."""


class SessionSetup(NamedTuple):
    session: SessionConfig
    journal_sync: JournalSync


def configure_session(
    request: HostRequest,
    config: Config,
    session_id: str,
    row: IndexRow | None = None,
    *,
    hosting: Hosting,
    environ: Mapping[str, str] | None = None,
    wakes: Fence | None = None,
    holds_claim: Callable[[], bool] | None = None,
    pace: Callable[[], Awaitable[None]] | None = None,
) -> SessionSetup:
    """Configure a new session, or with `row` a loaded one. No agent is started yet.

    Only a session with `holds_claim` is saved in the index. Raises `Failure`.
    """
    ensure_trust_file()  # It trusts the folders that have journals, so it goes before ours.
    spec, provider, preface = _resolve_spec(request, config, row)
    workspace = row.cwd if row else request.workspace
    budgets = set_up_budgets(request, config, session_id, spec, provider, row)
    one_shot = hosting == "one shot"
    checkpointer = None
    if not one_shot:
        call_delay = None if request.agent_bin else provider.call_delay
        checkpointer = checkpointer_for(
            session_id, workspace, config, is_load=row is not None, call_delay=call_delay
        )
    sandbox = None
    if spec.sandbox:
        sandbox = sandbox_for(spec, workspace, session_id, request.agent_bin, config)
    info = SessionInfo(
        session_id=session_id,
        provider_session_id="",
        incarnation=uuid7(),
        host_id=request.host_id,
        workspace=workspace,
        provider=ProviderName(provider.id, provider.label),
        catalogs=Catalogs(),
        capabilities=replace(
            HOST_CAPABILITIES, stop=hosting == "detached", checkpoints=checkpointer is not None
        ),
        retry_horizon=RetryHorizon(),
        permission_mode="prompt" if spec.asks_permission else "bypass",
        started_at=format_time(time.time()),
    )
    rights = RightsFile(session_id, rights_of(spec), GroupFile(request.host_id))
    keys = known_keys(config, os.environ)
    redactor = Redactor(lambda: keys, fragments=True)
    earlier = EarlierRuns()
    if row:
        earlier = earlier_runs(session_runs(workspace, session_id), row.incarnation)
    results = None if one_shot else _open_results(session_id, row, keeps_text=config.journal)
    launch = AgentLaunch(
        spec=spec,
        workspace=Path(workspace),
        craze_session_id=session_id,
        resume=row.session_id if row and _was_prompted(results) else "",
        handover=_handover(row, provider, earlier, redactor),
        replay=not earlier.runs or (provider.has_replay and not earlier.is_whole),
        spent=row.spent if row else None,
        needs_price=budgets.needs_price,
        interactive=not (one_shot or spec.unattended),
        agent_bin=request.agent_bin,
        groups=rights,
        sandbox=sandbox,
        environ=environ,
        variables=port_variables_at(workspace),
    )
    journal_sync = JournalSync(_journal_header(info, launch, earlier), enabled=config.journal)
    session = SessionConfig(
        info=info,
        launch=launch,
        make_agent=agent_maker(provider, config),
        needs_restart=partial(needs_restart, provider),
        obstacle=partial(known_obstacle, provider),
        journal=journal_sync.journal,
        earlier=earlier,
        sync_journal=journal_sync.request_sync,
        checkpointer=with_branch_sync(checkpointer, sandbox),
        checks=ShellChecks(launch.workspace, sandbox, rights, launch.variables),
        results=results,
        usage_limits=None if one_shot else UsageLimitStore(usage_limits_dir()),
        limits_by_model=provider.kind == "native",
        fallbacks=provider.fallback,
        for_fallback=partial(_fallback_config, config),
        brief=fork_prompt,
        branch=partial(branch_at, workspace),
        title=redactor.within(_title(request, row)),
        one_shot=one_shot,
        preface=(*preface, *budgets.notices),
        ledger=budgets.ledger,
        allowances=budgets.allowances,
        rights=rights,
        redactor=redactor,
        save=RowSaver(info, holds_claim, is_new=row is None).save if holds_claim else None,
        wakes=wakes or Fence(),
        pace=pace,
    )
    return SessionSetup(session, journal_sync)


def _fallback_config(config: Config, old: SessionConfig, spec: LaunchSpec) -> SessionConfig:
    """`old`, with the agent that `spec` names. It blocks, and raises `Failure`."""
    if (provider := find_provider(spec.provider, config)) is None:
        raise Failure("there is no such provider")
    if obstacle := known_obstacle(provider, spec):
        raise Failure(obstacle)
    info, sandbox = old.info, None
    if spec.sandbox:  # Each agent needs other files and hosts.
        sandbox = sandbox_for(spec, info.workspace, info.session_id, "", config)
    fresh = replace(old.launch, resume="", handover=None, replay=False, spent=None, agent_bin="")
    return replace(
        old,
        info=replace(info, provider=ProviderName(provider.id, provider.label)),
        launch=replace(fresh, spec=spec, sandbox=sandbox),
        ledger=fallback_ledger(info, provider),
        make_agent=agent_maker(provider, config),
        needs_restart=partial(needs_restart, provider),
        obstacle=partial(known_obstacle, provider),
        limits_by_model=provider.kind == "native",
    )


def _resolve_spec(
    request: HostRequest, config: Config, row: IndexRow | None
) -> tuple[LaunchSpec, Provider, tuple[NoticeEvent, ...]]:
    """The final launch, its provider, and a notice for the user if a parent's limits changed it."""
    spec = restored_spec(row.saved_launch, request.spec) if row else request.spec
    if config.permissions and not (row or spec.permission_mode or spec.profile):
        spec = spec.with_permissions(config.permissions)
    if (provider := find_provider(spec.provider, config)) is None:
        raise RequestRefused(f"this craze knows no provider {row_text(spec.provider, 64)}")
    notices: tuple[NoticeEvent, ...] = ()
    if caller := own_session_id() or request.spec.parent:
        if row:
            check_load(row, spec, caller)
        else:
            spec, notices = as_child(spec, caller, provider)
    if spec.sandbox is None and config.sandbox.enabled:
        spec = replace(spec, sandbox=True)  # It is saved, so no later change of config lifts it.
    return spec, provider, notices


def _journal_header(info: SessionInfo, launch: AgentLaunch, earlier: EarlierRuns) -> JournalHeader:
    return JournalHeader(
        incarnation=info.incarnation,
        provider=info.provider.name,
        cwd=info.workspace,
        agent_binary=launch.agent_bin,
        force=not launch.spec.asks_permission,
        interactive=launch.interactive,
        mode=launch.spec.mode,
        run=earlier.next_number,
        follows=earlier.last_incarnation,
        launch=launch.spec,
        in_ledger=True,
    )


def _title(request: HostRequest, row: IndexRow | None) -> Title:
    if given := clean_title(request.title):
        return Title(given, pinned=True)
    return Title(clean_title(row.title), row.pinned) if row else Title()
