"""Building one session's policy from its workspace, its provider and the config.

Everything is hidden unless a rule here lets it in.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from craze.errors import Failure
from craze.store.attachments import attachments_dir
from craze.store.config_tables import SandboxConfig
from craze.store.host_patterns import HostPattern, host_of_url
from craze.store.paths import cache_path, craze_dir, display_path, runtime_bases
from craze.system.environment import PROXY_URL_VARIABLE, home_directory
from craze.workspace.repository import real_path
from craze.workspace.sandbox import agent_state
from craze.workspace.sandbox.git_rules import git_grants, repository_paths
from craze.workspace.sandbox.needs import ProviderNeeds, expand
from craze.workspace.sandbox.network import Network
from craze.workspace.sandbox.policy import Access, Grant, Policy, Rule
from craze.workspace.sandbox.storage import sandboxes_dir
from craze.workspace.sandbox.toolchains import (
    PATH_VARIABLES,
    links_to,
    system_paths,
    toolchain_grants,
    visible,
)
from protocol.frozen import frozen

_SECRETS = (
    "~/.ssh ~/.gnupg ~/.aws ~/.azure ~/.kube ~/.docker ~/.netrc ~/.git-credentials ~/.pypirc "
    "~/.npmrc ~/.password-store ~/.config/gh ~/.config/gcloud ~/.config/git/credentials "
    "~/.local/share/keyrings /etc/shadow /etc/shadow- /etc/gshadow /etc/ssh /etc/ssl/private"
)
"""These stay hidden even inside a folder that is let in, unless the user lists that very path."""
_XDG = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
_VARIABLES = (
    "PATH HOME PWD USER LOGNAME SHELL TERM COLORTERM NO_COLOR LANG LANGUAGE LC_* TZ CI "
    "VIRTUAL_ENV CONDA_PREFIX PYENV_VERSION RUSTUP_TOOLCHAIN NODE_ENV CC CXX CFLAGS CXXFLAGS "
    "CPPFLAGS LDFLAGS PKG_CONFIG_PATH LD_LIBRARY_PATH SDKROOT DEVELOPER_DIR DO_NOT_TRACK "
    "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL "
    "CRAZE_SESSION_* CRAZE_SPAWNED_BY CRAZE_PORT CRAZE_PROXY_* CRAZE_FAKE_*"
)


@frozen(kw_only=True)
class SandboxRequest:
    """All that a session's policy is built from."""

    workspace: Path
    config: SandboxConfig = field(default_factory=SandboxConfig)
    needs: ProviderNeeds = field(default_factory=ProviderNeeds)
    session_id: str = ""
    programs: tuple[str, ...] = ()
    """The programs that must be able to run."""
    hidden: tuple[str, ...] = ()
    hosts: tuple[str, ...] | None = None
    """The hosts that the runner allows its agent. With None, `sandbox.network` applies."""
    with_history: bool = True
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    """The environment that the provider's program would get without a sandbox."""
    platform: str = sys.platform

    @property
    def kept(self) -> Path:
        """The folder of the session's private files, which are kept until it is purged."""
        return sandboxes_dir() / (self.session_id or "trial")

    @property
    def attachments(self) -> Path:
        """The folder that has the attachments of this session's prompts, and no others."""
        return self.kept / "attachments"


def build_policy(request: SandboxRequest) -> Policy:
    """Build the policy of a sandboxed session. Raises `Failure`."""
    config, environ, workspace = request.config, request.environ, real_path(request.workspace)
    if config.fault:
        raise Failure(f"the sandbox cannot be set up: {config.fault}")
    if (home := real_path(home_directory(environ))).is_relative_to(workspace):
        raise Failure("a sandbox cannot confine an agent whose workspace holds your home directory")
    chosen = [
        *_own_state(request),
        *_user_grants(config.read, "read"),
        *_user_grants(config.write, "write"),
        *links_to(request.workspace),
        Rule(workspace, "write", "the workspace"),
        *git_grants(workspace, home, request.platform),
        *_attachment_grants(request),
    ]
    hidden = [
        *_craze_rules(),
        *_rules(config.hide, "hidden", "sandbox.hide"),
        *_rules(request.hidden, "hidden", "hidden by whoever started the session"),
    ]
    base = [*_system_grants(request), *_rules(_SECRETS.split(), "hidden", "it holds credentials")]
    policy = _with_toolchains(request, base, chosen, hidden)
    if (rule := policy.rule_for(workspace)).access != "write":
        raise Failure(f"the sandbox would keep the agent out of its workspace: {rule.described()}")
    settings = agent_state.settings_text(request.needs, environ)
    variables = (
        *(*_VARIABLES.split(), *_XDG, *PATH_VARIABLES, *config.env),
        *(*request.needs.variables, *request.needs.path_variables),
        *agent_state.named_variables(settings),
    )
    return replace(policy, network=_network(request, settings), variables=variables)


def read_only_policy(request: SandboxRequest) -> Policy:
    """The policy of a read-only session that has no sandbox: it sees what the user sees.

    Sockets stay hidden, because services such as Docker, and craze itself, make changes for whoever
    asks.
    """
    why = "the session may change nothing"
    base: list[Grant] = [Rule(Path("/"), "read", why), *_scratch_rules(request.platform)]
    if request.platform == "linux":
        base += _rules(("/run", "/var/run", "/var/snap"), "hidden", "it holds services' sockets")
        for needed in ("/etc/resolv.conf", *system_paths("linux")):
            if real_path(needed).is_relative_to("/run"):
                base += visible(needed, "programs need it")
    # The session must load again once its limit is lifted, so its history has to be the real one.
    state = _own_state(request)
    if not request.needs.history:
        state = agent_state.real_state(request.needs, request.environ)
    chosen = [
        *visible(home_directory(request.environ), why),
        *_user_grants(request.config.read, "read"),
        *state,
        *visible(request.workspace, why),
        *(grant for path in repository_paths(request.workspace) for grant in visible(path, why)),
        *visible(attachments_dir(), "images for prompts"),
    ]
    sockets = [Rule(real_path(path), "hidden", "a service's socket") for path in _bound_sockets()]
    return _with_toolchains(request, base, chosen, [*sockets, *_craze_rules()])


def _bound_sockets() -> set[str]:
    """The paths of this machine's Unix sockets, on Linux.

    A read-only mount does not stop a connection, and Docker Desktop's socket is in the home.
    """
    with suppress(OSError):
        table = os.fsdecode(Path("/proc/net/unix").read_bytes())
        paths = set(re.findall(r"^(?:\S+ +){7}(/.*)$", table, re.MULTILINE))
        return set(filter(_is_socket, paths))
    return set()


def _is_socket(path: str) -> bool:
    with suppress(OSError):
        return Path(path).is_socket()
    return False


def without_writes(policy: Policy, request: SandboxRequest) -> Policy:
    """`policy`, with nothing left writable but the provider's own state and scratch space."""
    free = {rule.path for rule in (*_own_state(request), *_scratch_rules(request.platform))}
    rules = {
        path: replace(rule, access="read", why="the session may change nothing")
        if path not in free and (rule.access in ("write", "add") or rule.source)
        else rule
        for path, rule in policy.rules.items()
    }
    return replace(policy, rules=rules)


def _own_state(request: SandboxRequest) -> Iterator[Grant]:
    workspace = real_path(request.workspace)
    return agent_state.own_state(
        request.needs, request.environ, workspace, request.kept, with_history=request.with_history
    )


def _attachment_grants(request: SandboxRequest) -> Iterator[Grant]:
    """Let in the session's own attachments, and no other session's.

    On Linux their folder is mounted over the shared one. Seatbelt cannot do that, so on macOS it
    is seen at its own path, and `Sandbox.let_in_attachments` points each prompt there.
    """
    why = "it has only the pastes and images of this session's prompts"
    if request.platform == "linux":
        yield from links_to(attachments_dir())
        yield Rule(real_path(attachments_dir()), "read", why, request.attachments)
    else:
        yield from links_to(request.attachments)
        yield Rule(real_path(request.attachments), "read", why)


def _with_toolchains(
    request: SandboxRequest, base: list[Grant], chosen: list[Grant], hidden: list[Rule]
) -> Policy:
    """Make the policy, adding the toolchains that no other rule covers.

    A rule that hides a path inside an already hidden folder is dropped.
    """
    so_far = Policy.of([*base, *chosen, *hidden])
    home = real_path(home_directory(request.environ))

    def is_wanted(path: Path) -> bool:
        rule = so_far.rule_for(path)
        is_closed = rule.access == "hidden" and rule.path != Path("/")
        return not (is_closed or rule.access == "write" or home.is_relative_to(path))

    found = toolchain_grants(request.programs, request.environ, is_wanted)
    grants = [*base, *chosen, *hidden]
    for grant in sorted(found, key=lambda each: each.path):
        if not isinstance(grant, Rule):
            grants.append(grant)
        elif is_wanted(grant.path) and not (so_far.shows(grant.path) or grant.path in so_far.rules):
            so_far = replace(so_far, rules={**so_far.rules, grant.path: grant})
            grants.append(grant)
    policy = Policy.of(grants)
    needed = {
        path: rule
        for path, rule in policy.rules.items()
        if rule.access != "hidden" or path == path.parent or policy.shows(path.parent)
    }
    return replace(policy, rules=needed)


def _system_grants(request: SandboxRequest) -> Iterator[Grant]:
    yield Rule(Path("/"), "hidden", "like all that no other rule lets in")
    for path in system_paths(request.platform):
        yield from visible(path, "the system")
    yield from _scratch_rules(request.platform)
    home = home_directory(request.environ)
    yield from links_to(home)
    yield Rule(real_path(home), "private", "your home is hidden")
    for folder in (Path(request.environ.get(name, "")) for name in _XDG):
        if folder.is_absolute() and not real_path(folder).is_relative_to(real_path(home)):
            yield from links_to(folder)
            yield Rule(real_path(folder), "private", "it is part of your home")


def _scratch_rules(platform: str) -> list[Rule]:
    if platform == "linux":
        return _rules(("/tmp", "/var/tmp", "/dev", "/proc"), "private", "it starts fresh")
    return _rules(("/dev", "/tmp"), "write", "scratch space")


def _craze_rules() -> list[Rule]:
    folders = (craze_dir(), cache_path(""), *runtime_bases())
    return [
        Rule(real_path(folder), "hidden", "craze's keys, sessions and sockets")
        for folder in folders
    ]


def _user_grants(paths: Iterable[str], access: Access) -> Iterator[Grant]:
    for path in (expand(given, os.environ) for given in paths):
        if any(real_path(path).is_relative_to(rule.path) for rule in _craze_rules()):
            raise Failure(f"sandbox.{access} cannot open {display_path(path)}: it is craze's own")
        if path.exists():
            yield from links_to(path)
            yield Rule(real_path(path), access, f"sandbox.{access}")


def _rules(paths: Iterable[str], access: Access, why: str) -> list[Rule]:
    return [Rule(real_path(expand(path, os.environ)), access, why) for path in paths]


def _network(request: SandboxRequest, settings: str) -> Network:
    config = request.config
    listed = config.network if request.hosts is None else (*request.hosts, *config.runner_network)
    hosts = [*filter(None, [host_of_url(request.environ.get(PROXY_URL_VARIABLE, ""))])]
    if not config.offline:
        hosts += map(HostPattern.parse, listed)
        hosts += agent_state.model_hosts(request.needs, settings)
    return Network(tuple(dict.fromkeys(hosts)))
