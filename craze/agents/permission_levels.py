"""How far an agent may go, and how each known agent is held to that.

craze puts the agent in the mode in which it asks, and answers its requests within the limit. Where
nothing may change and the agent might not ask, `confined_launch` adds a read-only sandbox.
"""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal, TypeAlias

from craze.agents.provider import Provider
from craze.agents.slash.catalog import MODE_IDS
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen

PermissionLevel: TypeAlias = Literal["read-only", "asking", "standard", "default", "full"]
"""`asking` is `--no-force`. `default` leaves the agent as it starts, and approves its asks."""
PLAN_ONLY = "Do not change anything yet: look into this, and reply with a plan."
"""The text added to each prompt in plan mode, for an agent with no such mode of its own."""
_STRICTNESS: Mapping[PermissionLevel, int] = {"full": 0, "default": 0, "standard": 1, "asking": 2}


@frozen(kw_only=True)
class AllowRules:
    """Where an agent keeps the settings that let it act without asking."""

    home: str
    """Its folder in the user's home, unless `variable` names another."""
    variable: str = ""
    project: str = ""
    """Its folder in a project."""
    files: str
    """A glob within those folders."""
    pattern: str
    """A regular expression that such a file matches if it allows something."""


@frozen(kw_only=True)
class ApprovalModes:
    """How one ACP agent is made to ask. An empty mode means that no switch is needed."""

    asks: bool = True
    """False for an agent that has no approvals at all."""
    holds: bool = False
    """It asks before every change unless an allow rule says otherwise, so it needs no sandbox."""
    allow_rules: AllowRules | None = None
    asking_mode: str = ""
    """The mode that asks before every edit, and every command that could change something."""
    editing_mode: str = ""
    """The mode that edits the workspace freely, and asks before the rest."""
    full_mode: str = ""
    """The mode in which the agent itself blocks nothing that craze would approve."""
    plan_option: str = ""
    """A config option whose value `plan` stands in for a plan mode."""
    environment: Mapping[PermissionLevel, Mapping[str, str]] = field(default_factory=dict)
    """The variables for each level, for an agent whose approvals are set at launch."""


CLAUDE = "@agentclientprotocol/claude-agent-acp"
# `*_*` matches the tools of MCP servers, which OpenCode names `server_tool`.
_OPENCODE_ASKS = {"OPENCODE_PERMISSION": '{"bash":"ask","*_*":"ask","edit":"ask"}'}
_OPENCODE = ApprovalModes(
    allow_rules=AllowRules(home=".config/opencode", files="opencode.json*", pattern='"agent"'),
    environment={
        "read-only": _OPENCODE_ASKS,
        "asking": _OPENCODE_ASKS,
        "standard": {"OPENCODE_PERMISSION": '{"bash":"ask","*_*":"ask"}'},
    },
)
# A command that a rule allows runs outside Codex's own sandbox. Rules allow by default.
_CODEX_RULES = AllowRules(
    home=".codex",
    variable="CODEX_HOME",
    project=".codex",
    files="rules/*.rules",
    pattern=r'prefix_rule(?![^)]*decision *= *"(forbidden|prompt)")',
)
NEVER_ASKS = ApprovalModes(asks=False)
APPROVAL_MODES: Mapping[str, ApprovalModes] = {
    # By the name that the agent gives itself, so that wrappers and renamed entries are covered.
    CLAUDE: ApprovalModes(
        holds=True, asking_mode="default", editing_mode="acceptEdits", full_mode="acceptEdits"
    ),
    "@agentclientprotocol/codex-acp": ApprovalModes(
        holds=True,
        allow_rules=_CODEX_RULES,
        asking_mode="read-only",
        editing_mode="workspace-write",
        full_mode="agent-full-access",
        plan_option="collaboration_mode",
    ),
    "codex-acp": ApprovalModes(
        holds=True,
        allow_rules=_CODEX_RULES,
        asking_mode="read-only",
        editing_mode="auto",
        full_mode="full-access",
    ),
    "gemini-cli": ApprovalModes(
        allow_rules=AllowRules(home=".gemini", files="policies/*", pattern='"allow"'),
        asking_mode="default",
        editing_mode="autoEdit",
    ),
    "OpenCode": _OPENCODE,
    "pi-acp": NEVER_ASKS,
    "craze-fake-agent": ApprovalModes(holds=True),
}

_WITHOUT_APPROVALS: Mapping[str, tuple[PermissionLevel, ...]] = {
    "codex-cli": ("read-only", "standard"),
    "claude-cli": ("read-only", "standard"),
    "pi-cli": ("read-only",),
    "text": ("read-only",),
}
"""The levels that each one-shot command can be held to, although it can ask nobody."""
_APPROVING_FLAGS = (
    "--force",
    "--always-approve",
    "--yolo",
    "--dangerously-skip-permissions",
    "--dangerously-bypass-approvals-and-sandbox",
)
"""The flags that make an agent approve everything, if a configured command has one."""


def level_of(spec: LaunchSpec) -> PermissionLevel:
    """The level that a launch asks for. Of a profile and `--no-force`, the tighter holds."""
    if spec.profile == "read-only":
        return "read-only"
    if spec.profile == "standard" and spec.permission_mode != "prompt":
        return "standard"
    return "asking" if spec.asks_permission else spec.profile or "default"


def is_restricted(level: PermissionLevel) -> bool:
    return level not in ("default", "full")


def flag_of(level: PermissionLevel) -> str:
    return "--no-force" if level == "asking" else f"--profile {level}"


def only_reads(spec: LaunchSpec) -> bool:
    """Whether nothing may change: in plan mode, in ask mode, and with the read-only profile."""
    return spec.profile == "read-only" or spec.mode in (*MODE_IDS["plan"], *MODE_IDS["ask"])


def is_limited(spec: LaunchSpec) -> bool:
    """Whether there is anything that the agent may not do unasked."""
    return only_reads(spec) or is_restricted(level_of(spec))


def limit_flag(spec: LaunchSpec) -> str:
    """The command-line flag of the launch's tightest limit, for use in a message."""
    if only_reads(spec) and spec.profile != "read-only":
        return "--ask" if spec.mode == "ask" else "--plan"
    return flag_of(level_of(spec))


def needs_restart(provider: Provider, launched: LaunchSpec, wanted: LaunchSpec) -> bool:
    """Whether an agent that runs as `launched` must be started again to be held to `wanted`.

    An ACP agent's flags, variables and sandbox are fixed when it starts. The native agent judges
    each call. A one-shot command is started for each turn, but one may be running now.
    """
    if provider.kind == "native":
        return False
    if only_reads(launched) or only_reads(wanted):
        return only_reads(launched) != only_reads(wanted)
    if (level_of(launched), level_of(wanted)) == ("asking", "standard"):
        return True  # It would go on asking about edits, and the session would pass that on.
    # An agent that asks more than it must can go on, since the session answers for the user.
    return _STRICTNESS[level_of(wanted)] > _STRICTNESS[level_of(launched)]


def expected_approvals(provider: Provider) -> ApprovalModes | None:
    """How an agent is made to ask, if its row says who it is before it has started."""
    return APPROVAL_MODES.get(provider.greets_as)


def launch_environment(provider: Provider, spec: LaunchSpec) -> Mapping[str, str]:
    """The variables that make OpenCode ask.

    A configured command gets them too: it may be OpenCode.
    """
    if expected_approvals(provider) is not _OPENCODE and not provider.configured:
        return {}
    return _OPENCODE.environment.get("asking" if only_reads(spec) else level_of(spec), {})


def cannot_keep(provider: Provider, flag: str, why: str) -> str:
    return f"{flag} cannot be used with provider {provider.id}, {why}"


def known_obstacle(provider: Provider, spec: LaunchSpec) -> str | None:
    """Why this provider cannot be held to `spec`, or None if no reason is known before it runs."""
    if provider.kind == "native":
        return None
    level = level_of(spec)
    approving = next((word for word in provider.arguments if word in _APPROVING_FLAGS), "")
    if approving and is_limited(spec):
        return cannot_keep(provider, limit_flag(spec), f"whose command has {approving}")
    if provider.kind == "acp":
        if expected_approvals(provider) is not NEVER_ASKS or provider.configured:
            return None
        kept: tuple[PermissionLevel, ...] = ("read-only",)
    else:
        kept = _WITHOUT_APPROVALS[provider.kind]
    if is_restricted(level) and level not in kept:
        return cannot_keep(provider, flag_of(level), "which never asks for permission")
    return None
