"""The policy of one session: from its workspace, its provider and the config."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import craze
from craze.errors import Failure
from craze.store.attachments import attachments_dir
from craze.store.config_tables import SandboxConfig
from craze.store.paths import cache_path, craze_dir, display_path, runtime_bases
from craze.system.environment import home_directory
from craze.workspace.repository import real
from craze.workspace.sandbox.git_rules import git_rules
from craze.workspace.sandbox.policy import Access, Policy, Rule

_SECRETS = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .password-store "
    ".config/gh .config/gcloud .config/git/credentials .local/share/keyrings"
)
# A socket can be used on a read-only mount, and those in /run can start unconfined programs.
_LINUX_HIDDEN = ("/run", "/var/run", "/var/snap")
_LINUX_NEEDED = ("/etc/resolv.conf", "/run/current-system", "/run/wrappers", "/run/opengl-driver")


def build_policy(
    workspace: Path,
    config: SandboxConfig,
    *,
    state: Sequence[str] = (),
    programs: Sequence[str] = (),
    hidden: Sequence[str] = (),
    platform: str = sys.platform,
) -> Policy:
    """`state` is the provider's to write, and `programs` must be able to run. Raises `Failure`."""
    if config.fault:
        raise Failure(f"the sandbox cannot be set up: {config.fault}")
    if real(home_directory()).is_relative_to(workspace := real(workspace)):
        raise Failure("a sandbox cannot confine an agent whose workspace holds your home directory")
    system = list(_linux_rules() if platform == "linux" else _macos_rules())
    own = _craze_rules()
    hiding = [
        *_rules(config.hide, "hidden", "sandbox.hide"),
        *_rules(hidden, "hidden", "hidden by whoever started the session"),
    ]
    grants = [
        *_rules(state, "write", "the provider's state"),
        *_checked(_rules(config.write, "write", "sandbox.write"), own),
        Rule(workspace, "write", "the workspace"),
        *git_rules(workspace),
    ]
    rules = [
        *system,
        *_uncovered(Policy.of(system, network=False), programs),
        *_rules([f"~/{name}" for name in _SECRETS.split()], "hidden", "it holds credentials"),
        *_checked(_rules(config.read, "read", "sandbox.read"), own),
        *grants,
        Rule(real(attachments_dir()), "read", "images for prompts"),
        *own,
        *hiding,
    ]
    policy = Policy.of(rules, network=config.network)
    if (rule := policy.rule_for(workspace)).access != "write":
        raise Failure(f"the sandbox would keep the agent out of its workspace: {rule.described()}")
    return policy


def expanded(path: str) -> Path:
    return real(f"{home_directory()}{path[1:]}" if f"{path}/".startswith("~/") else path)


def _rules(paths: Sequence[str], access: Access, why: str) -> list[Rule]:
    return [Rule(expanded(path), access, why) for path in paths]


def _linux_rules() -> Iterator[Rule]:
    yield Rule(Path("/"), "read", "like all that no other rule names")
    yield from _rules(("/tmp", "/var/tmp", "/dev", "/proc"), "private", "it starts fresh")
    yield from _rules(_LINUX_HIDDEN, "hidden", "it holds the sockets of services")
    needed = [path for path in _LINUX_NEEDED if real(path).is_relative_to("/run")]
    yield from _rules(needed, "read", "programs need it")


def _macos_rules() -> Iterator[Rule]:
    """Seatbelt can only refuse, so it has no private folders."""
    yield Rule(Path("/"), "read", "like all that no other rule names")
    yield from _rules(
        ("/dev", "/tmp", os.environ.get("TMPDIR") or "/tmp"), "write", "scratch space"
    )


def _craze_rules() -> list[Rule]:
    places = (craze_dir(), cache_path(""), *runtime_bases())
    return [Rule(real(place), "hidden", "craze's keys, sessions and sockets") for place in places]


def _uncovered(system: Policy, programs: Sequence[str]) -> Iterator[Rule]:
    """What has to be seen, where it lies under a private folder such as /tmp."""
    on_path = [each for each in os.environ.get("PATH", "").split(":") if each.startswith("/")]
    craze_itself = (sys.prefix, sys.base_prefix, str(Path(craze.__file__).parents[1]))
    needs = {
        "your home": [str(home_directory())],
        "programs are there": [*on_path, *craze_itself, *programs],
    }
    for why, paths in needs.items():
        for path in map(real, paths):
            rule = system.rule_for(path)
            if rule.access == "private" and rule.path != path and path.exists():
                yield Rule(path, "read", why)


def _checked(grants: list[Rule], own: list[Rule]) -> list[Rule]:
    for grant in grants:
        if any(grant.path.is_relative_to(rule.path) for rule in own):
            raise Failure(f"{grant.why} cannot open {display_path(grant.path)}: it is craze's own")
    return grants
