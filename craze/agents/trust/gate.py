"""Whether an agent starts as it is, with the project's configuration switched off, or not at all.

This is decided anew for each process, since a file may have appeared. Trusting a folder lets its
hooks and servers run. It does not let the folder's allow rules lift a session's limits.
"""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Any, TypeAlias

import trio

from craze.agents.interface import AgentFailed, AgentLaunch
from craze.agents.permission_levels import cannot_keep, is_limited, limit_flag, only_reads
from craze.agents.provider import Provider
from craze.agents.trust.review import (
    answer_for,
    changed_in_worktree,
    configuration_by_loader,
    describe,
    loaders_of,
    one_line,
)
from craze.agents.trust.sources import TrustFinding
from craze.agents.trust.table import LOADERS, ConfigLoader, ConfigSwitch
from craze.errors import Failure
from craze.system.environment import home_directory
from craze.system.files import read_text
from craze.system.units import listed
from craze.workspace.git import Git
from craze.workspace.repository import find_repository, real_path
from craze.workspace.trust import trust_folder
from protocol.control.rights import UNLIMITED, rights_of
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern
from protocol.text import MIB

_ALLOWING = lazy_pattern(
    r"permission|allow|approv|auto.?accept|tools[.:]|\.trust:|^sandbox|cannot (tell|be read)",
    re.IGNORECASE,
)
_RULE_FOLDERS = ("rules", "policies")


def allow_rules(findings: Iterable[TrustFinding]) -> list[TrustFinding]:
    """The findings that may let the agent act without asking. Call it in a Trio worker thread."""
    return [each for each in findings if _allows(each) and not _is_personal(each.path)]


def codex_trusts(folder: Path, environ: Mapping[str, str]) -> bool:
    """Whether the user's own Codex config names `folder`. Codex then loads its rules regardless."""
    home = Path(environ.get("CODEX_HOME") or home_directory() / ".codex")
    with suppress(OSError):
        return f'"{folder}"' in read_text(home / "config.toml", 16 * MIB)
    return False


def _allows(finding: TrustFinding) -> bool:
    """Whether a finding could allow something. A value of `deny` or `ask` only tightens."""
    details = (line for line in finding.details if line.partition(": ")[2] not in ("deny", "ask"))
    return finding.path.parent.name in _RULE_FOLDERS or any(map(_ALLOWING.search, details))


def _is_personal(path: Path) -> bool:
    """Whether this is the git-ignored file in which Claude Code saves the user's own "always
    allow".
    """
    if path.name != "settings.local.json":
        return False
    status, _, _ = trio.from_thread.run(Git(path.parent).attempt, "check-ignore", "-q", path.name)
    return status == 0


NOTE_KIND = "untrusted_folder"
_NAMED_FILES = 3
_ASSIGNMENT_LABEL = "runner"
_Found: TypeAlias = Sequence[tuple[ConfigLoader, Sequence[TrustFinding]]]


@frozen
class TrustTerms:
    """What to add to the agent's start, and the note that tells clients why."""

    switch: ConfigSwitch = ConfigSwitch()
    note: str = ""
    loaders: Sequence[ConfigLoader] = field(default=(), repr=False)
    """The rows of the trust table that were checked."""
    has_allow_rules: bool = False
    """The agent may load rules of the project's that would lift the session's limits."""


async def start_terms(provider: Provider, launch: AgentLaunch) -> TrustTerms:
    """Decide how the agent starts. Raises `AgentFailed` if it would run what is not trusted."""
    loaders = loaders_of(provider, launch.agent_bin)
    return await trio.to_thread.run_sync(_terms, provider, launch, loaders, abandon_on_cancel=True)


def switched_off(provider: Provider, launch: AgentLaunch) -> ConfigSwitch:
    """What starts the agent without any project's configuration, whether trusted or not."""
    loaders = loaders_of(provider, launch.agent_bin)
    return _joined([each.off for each in loaders if each.off], provider, launch)


async def check_greeting(
    provider: Provider, launch: AgentLaunch, terms: TrustTerms, names: Collection[str]
) -> None:
    """Check again if the greeting shows that a wrapper runs an agent which `terms` did not cover.

    It is too late to switch anything off, so untrusted configuration raises `AgentFailed`.
    """
    if "craze-fake-agent" in names:  # The demo borrows Cursor's login, and loads nothing.
        return
    if missed := [
        replace(loader, off=None)
        for loader in LOADERS
        if loader not in terms.loaders and any(name in names for name in loader.names)
    ]:
        await trio.to_thread.run_sync(_terms, provider, launch, missed, abandon_on_cancel=True)


def _terms(provider: Provider, launch: AgentLaunch, loaders: Sequence[ConfigLoader]) -> TrustTerms:
    workspace, spec = launch.workspace, launch.spec
    found = configuration_by_loader(workspace, loaders)
    if not found:
        return TrustTerms(loaders=loaders)
    findings = [finding for _, some in found for finding in some]
    has_allow_rules = _check_allow_rules(provider, launch, found)
    advice = f"craze trust {shlex.quote(one_line(str(trust_folder(workspace))))} allows it"
    why = "this folder is not trusted"
    try:
        answer = answer_for(workspace, findings, loaders)
    except Failure as failure:
        answer, advice = None, str(failure)
    if answer in ("trusted", "upgraded"):
        # An outsider's issue may have steered an assignment's agent into writing configuration.
        is_assignment = _ASSIGNMENT_LABEL in spec.labels
        if not (changed := changed_in_worktree(workspace, findings) if is_assignment else []):
            # An agent's own trust also admits a project's permission rules, which lift limits.
            has_limits = rights_of(replace(spec, sandbox=False)) != UNLIMITED
            says_yes = answer == "trusted" and not has_limits and provider.kind != "text"
            if has_allow_rules:
                return _without_allow_rules(provider, launch, found, loaders)
            switches = [each.on for each, _ in found if says_yes and _is_certain(provider, each)]
            return TrustTerms(_joined(switches, provider, launch), loaders=loaders)
        why = f"this assignment has changed {_names(workspace, changed)}"
        advice = "that is trusted once the main checkout has the same"
    for loader, some in found:
        can_switch = loader.off is not None and not (
            provider.kind == "text" and loader.off.arguments
        )
        if stuck := [each for each in some if each.always_loaded or not can_switch]:
            files = _names(workspace, stuck)
            raise AgentFailed(f"{why}, and {provider.id} cannot start without {files}; {advice}")
    own_list = any(each.own_list for each, _ in found)
    unless = f", unless {provider.id} itself was told to trust it" if own_list else ""
    note = f"{why}, so {provider.id} runs without {_names(workspace, findings)}{unless}; {advice}"
    switches = [each.off for each, _ in found if each.off]
    return TrustTerms(_joined(switches, provider, launch), note, loaders, has_allow_rules)


def _check_allow_rules(provider: Provider, launch: AgentLaunch, found: _Found) -> bool:
    """Whether the project has rules that could lift a limit.

    Raises `AgentFailed` if Codex would load them whatever craze does.
    """
    spec, workspace = launch.spec, launch.workspace
    # A one-shot command that only reads has no tool left that a rule could allow.
    if not is_limited(spec) or (only_reads(spec) and provider.kind != "acp"):
        return False
    rules = allow_rules(finding for _, some in found for finding in some)
    environ = {**(launch.environ or os.environ), **provider.env}
    for rule in rules:
        is_loaded = rule.path.match(".codex/rules/*") and codex_trusts(rule.folder, environ)
        if is_loaded and not only_reads(spec):  # Otherwise it is confined.
            why = f"which does what {_names(workspace, [rule])} allows without asking"
            cure = "move the rules that you want to your own ~/.codex/rules"
            raise AgentFailed(f"{cannot_keep(provider, limit_flag(spec), why)}; {cure}")
    return bool(rules)


def _without_allow_rules(
    provider: Provider, launch: AgentLaunch, found: _Found, loaders: Sequence[ConfigLoader]
) -> TrustTerms:
    """The terms of a session with limits, in a trusted folder whose rules would lift them.

    Raises `AgentFailed` if the agent can be neither started without them nor confined.
    """
    lifted = [(each, r) for each, some in found if not each.overruled and (r := allow_rules(some))]
    switches = [each.off for each, _ in lifted if each.off and provider.kind != "text"]
    names = _names(launch.workspace, [rule for _, some in lifted for rule in some])
    flag, note = limit_flag(launch.spec), ""
    if switches:
        note = f"{names} would lift {flag}, so {provider.id} runs without the project's settings"
    elif lifted and not only_reads(launch.spec):
        why = f"which does what {names} allows without asking"
        cure = "move the rules that you want to your own settings"
        raise AgentFailed(f"{cannot_keep(provider, flag, why)}; {cure}")
    return TrustTerms(_joined(switches, provider, launch), note, loaders, has_allow_rules=True)


def _is_certain(provider: Provider, loader: ConfigLoader) -> bool:
    """Whether the loader's `on` switch is safe to use: an unknown command gets no arguments."""
    return provider.id in loader.providers or not loader.on.arguments


def _names(workspace: Path, findings: Sequence[TrustFinding]) -> str:
    names = list(dict.fromkeys(name for name, _ in describe(workspace, findings)))
    return listed(names, _NAMED_FILES)


def _joined(
    switches: Sequence[ConfigSwitch], provider: Provider, launch: AgentLaunch
) -> ConfigSwitch:
    """Combine `switches` into one, with their `{names}` filled in."""
    inherited = {**(launch.environ or os.environ), **provider.env}
    repository = find_repository(launch.workspace)
    root = repository.root if repository else real_path(launch.workspace)
    values = inherited | {
        "workspace": str(launch.workspace),
        "quoted_root": json.dumps(str(root), ensure_ascii=False),
        "here": str(Path(__file__).parent),
    }
    env = {k: v for each in switches for k, v in each.default_env.items() if k not in inherited}
    env |= {k: v for each in switches for k, v in each.env.items()}
    meta = {k: v for each in switches for k, v in each.session_meta.items()}
    return ConfigSwitch(
        env=_filled(env, values),
        arguments=tuple(_filled(word, values) for each in switches for word in each.arguments),
        session_meta=_filled(meta, values),
        cwd_suffix="".join(each.cwd_suffix for each in switches),
    )


def _filled(template: Any, values: Mapping[str, str]) -> Any:
    if isinstance(template, dict):
        return {key: _filled(value, values) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(each, values) for each in template]
    return re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], ""), template)
