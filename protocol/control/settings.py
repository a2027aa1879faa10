"""A session's settings, as the sections that `meta` events replace one by one."""

from typing import Literal, TypeAlias

from protocol.codec import Open, member
from protocol.control.launch import Permissions
from protocol.frozen import frozen

DisarmReason: TypeAlias = Literal[
    "", "withdrawn", "cancel_failed", "turn_failed", "other_turn", "row_gone", "closing"
]
"""Why a prompt that waited to be sent now was not sent."""


@frozen
class Model:
    id: str
    name: str
    recent: int = 0
    efforts: tuple[str, ...] = ()
    default_effort: str = ""
    switch_effort: str = ""


@frozen
class Mode:
    id: str
    name: str
    description: str = member("", always=True)


@frozen
class SelectValue:
    value: str = ""
    name: str = ""


@frozen
class ConfigOption:
    id: str = ""
    name: str = ""
    category: str = ""
    type: str = ""
    current: str = ""
    select_values: tuple[SelectValue, ...] = ()


@frozen
class ConfigSection:
    options: tuple[ConfigOption, ...] = ()

    @property
    def effort(self) -> ConfigOption | None:
        """The option that sets reasoning effort. Others share its category, so names go first."""
        selects = [option for option in self.options if option.type == "select"]
        ranked = (
            [o for o in selects if o.id == "effort"]
            + [o for o in selects if _mentions(o, "effort") or _mentions(o, "reasoning")]
            + [o for o in selects if o.category == "thought_level" and o.id != "thinking"]
        )
        return next(iter(ranked), None)

    @property
    def fast(self) -> ConfigOption | None:
        return next((o for o in self.options if o.id in ("fast", "fast-mode", "fast_mode")), None)


def _mentions(option: ConfigOption, word: str) -> bool:
    return word in f"{option.id} {option.name}".lower()


@frozen
class AgentCommand:
    name: str = ""
    description: str = ""


@frozen
class CommandsSection:
    commands: tuple[AgentCommand, ...] = ()


@frozen
class PluginCommand:
    plugin: str = ""
    bare: str = ""
    display: str = ""
    qualified: str = ""
    description: str = ""
    kind: str = ""


@frozen
class PluginsSection:
    plugins: tuple[PluginCommand, ...] = ()


@frozen
class Setting:
    """A change to make. Only `config` takes `id` and `for_model`."""

    kind: Literal["model", "mode", "config"]
    value: str
    id: str = ""
    for_model: str = ""


@frozen
class SlashRun:
    kind: str
    """`prompt`, `method`, `picker`, `aside`, `local` or `unavailable`."""
    arg: str = ""
    arg_hint: str = ""
    method: str = ""
    param: str = ""
    setting: Setting | None = None
    picker: str = ""
    local: str = ""
    reason: str = ""


@frozen
class SlashRow:
    name: str
    description: str = ""
    source: str = ""
    plugin: str = ""
    qualified: str = ""
    requires: str = ""
    while_working: bool = False
    run: SlashRun | None = None


@frozen
class SlashSection:
    items: tuple[SlashRow, ...] = ()


@frozen
class SendNowSection:
    armed: bool = False
    text: str = ""
    from_row: str = ""
    turn: str = ""


PICO_PER_USD = 10**12
SPEND_COUNTS = ("input", "output", "reasoning", "cache_read", "cache_creation", "cost_pico_usd")


@frozen
class Spend:
    input: int = member(0, always=True)
    output: int = member(0, always=True)
    reasoning: int = member(0, always=True)
    cache_read: int = member(0, always=True)
    cache_creation: int = member(0, always=True)
    cost_pico_usd: int = member(0, always=True)
    unpriced: bool = member(False, always=True)

    @property
    def tokens(self) -> int:
        """All its tokens. Those of reasoning are part of the output."""
        return self.input + self.output + self.cache_read + self.cache_creation

    def __add__(self, other: "Spend") -> "Spend":
        sums = {name: getattr(self, name) + getattr(other, name) for name in SPEND_COUNTS}
        return Spend(**sums, unpriced=self.unpriced or other.unpriced)


@frozen
class Usage:
    context_tokens: int
    context_window: int
    turn: Spend
    session: Spend


@frozen
class CatalogSection:
    revision: int
    models: tuple[Model, ...] = ()


@frozen
class PermissionsSection:
    """Capability `permissions`. It supersedes the session's info, and comes with each change."""

    permissions: Permissions
    modes: tuple[Mode, ...] = ()
    """The modes that the session offers under these permissions."""


@frozen
class UnsentRow:
    id: str
    """`session.prompt` takes it as `fromRow`, and `session.queue.remove` as `rowId`."""
    text: str
    """The start of the prompt, on one line."""


@frozen
class UnsentSection:
    """Capability `results`. The prompts that were accepted and never ran, oldest first."""

    rows: tuple[UnsentRow, ...] = ()


@frozen(kw_only=True)
class Sections:
    """`None` is a section that is absent. A present one counts even when it is empty."""

    title: str | None = None
    mode: str | None = None
    model: str | None = None
    config: ConfigSection | None = None
    commands: CommandsSection | None = None
    plugins: PluginsSection | None = None
    slash: SlashSection | None = None
    send_now: SendNowSection | None = None
    earlier_spend: Spend | None = None
    """What this host's providers spent before a fallback took over. `usage` leaves that out."""
    usage: Usage | None = None
    catalog: CatalogSection | None = None
    permissions: PermissionsSection | None = None
    unsent: UnsentSection | None = None


@frozen(kw_only=True)
class Delta(Sections):
    """Sections to replace, and news that is not state."""

    reason: Open[DisarmReason] = ""
    detail: str = ""
    index_err: str = ""
