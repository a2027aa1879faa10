"""The types for a model, its vendor and its price, and the settings of `models.toml`."""

from collections.abc import Mapping
from dataclasses import field

from craze.llm.api.interface import Driver
from craze.llm.api.messages import TokenUsage
from protocol.frozen import frozen

_DEFAULT_CEILING = 32_000


@frozen(kw_only=True)
class ModelVendor:
    """A service that offers models. Files and commands call it a provider."""

    id: str
    name: str
    driver: Driver
    base_url: str
    env_keys: tuple[str, ...] = ()
    key: str = field(default="", repr=False)
    key_variable: str = ""
    """The environment variable that `key` came from. It is empty for a stored key."""
    keyless: bool = False
    signed_in: bool = False
    idle_timeout: float = 300

    @property
    def has_credentials(self) -> bool:
        return bool(self.key) or self.keyless or self.signed_in

    @property
    def how_to_connect(self) -> str:
        """Advice for a user whose key is missing or was refused."""
        variable = self.key_variable or next(iter(self.env_keys), "")
        if self.key_variable:
            return f"check {variable}"
        return f"run craze auth login {self.id}" + (f", or set {variable}" if variable else "")


@frozen
class Price:
    """Picodollars per token, so that sums are exact."""

    input: int
    output: int
    cache_read: int
    cache_write: int


@frozen(kw_only=True)
class ModelSpec:
    """A model as a session uses it. `alias` is the user's name for it, `wire_model` the API's."""

    alias: str
    name: str
    provider: str
    wire_model: str
    context_window: int = 0
    """In tokens, or 0 if it is not known."""
    max_output_tokens: int = 0
    efforts: tuple[str, ...] = ()
    default_effort: str = ""
    vision: bool = False
    tool_profile: str = "opencode"
    price: Price | None = None
    parallel_calls: bool = True

    @property
    def origin(self) -> str:
        """`provider/wire-id`, which identifies the model whatever its alias."""
        return f"{self.provider}/{self.wire_model}"

    @property
    def ceiling(self) -> int:
        """The most tokens that one reply may take."""
        quarter = self.context_window // 4 or _DEFAULT_CEILING
        return self.max_output_tokens or min(_DEFAULT_CEILING, quarter)

    def cost(self, usage: TokenUsage) -> int | None:
        """The cost of `usage` in picodollars, or None if the model has no price."""
        if self.price is None:
            return None
        return (
            usage.input * self.price.input
            + usage.output * self.price.output
            + usage.cache_read * self.price.cache_read
            + usage.cache_creation * self.price.cache_write
        )


@frozen
class CompactionSettings:
    SNAKE_CASE = True
    auto: bool = True
    threshold_percent: int = 85
    tail_tokens: int = 20_000


@frozen
class SubagentSettings:
    SNAKE_CASE = True
    model: str = ""
    effort: str = ""
    tiers: Mapping[str, str] = field(default_factory=dict)
