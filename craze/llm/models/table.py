"""The models that a session can use, and the rules that pick one. It does no I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import field
from difflib import get_close_matches

from craze.errors import Failure
from craze.llm.models.account_lists import newest_claude
from craze.llm.models.entries import TIERS, is_name
from craze.llm.models.model import CompactionSettings, ModelSpec, ModelVendor, SubagentSettings
from craze.llm.models.recent import RecentModel
from protocol.control import settings
from protocol.frozen import frozen

NO_KEY = "no model provider has a key"
HOW_TO_CONNECT = 'craze auth login (an API key, or "craze auth login chatgpt" for a ChatGPT plan)'


class UnknownModel(Failure):
    pass


class NoCredentials(Failure):
    pass


@frozen(kw_only=True)
class ModelTable:
    """Every known model and provider, with the user's settings and recent choices."""

    providers: Mapping[str, ModelVendor]
    models: Mapping[str, ModelSpec]
    hidden: frozenset[str]
    """Shipped aliases that the account's own list lacks."""
    start_models: Mapping[str, tuple[str, ...]]
    """Each provider's preferred aliases for a new session, in the order that they are tried."""
    default_model: str
    recent: tuple[RecentModel, ...]
    compaction: CompactionSettings
    subagents: SubagentSettings
    key_variables: frozenset[str]
    secrets: frozenset[str] = field(repr=False)
    warnings: tuple[str, ...]
    redundant: tuple[str, ...]
    """The user's entries that only repeat the catalog."""

    def resolve(self, name: str) -> ModelSpec:
        """The model called `name`, if it can be used. Raises `UnknownModel` or `NoCredentials`."""
        if (model := self.named(name)) is None:
            raise UnknownModel(self._unknown(name))
        self.check(model)
        return model

    def named(self, name: str) -> ModelSpec | None:
        """Find a model by its alias, or else as `PROVIDER/WIRE-ID`."""
        provider, _, wire_model = name.partition("/")
        return self.models.get(name) or self.find(provider, wire_model)

    def find(self, provider: str, wire_model: str, alias: str = "") -> ModelSpec | None:
        """Find a model by id, even an unlisted one. `alias` picks among entries with that id."""
        origin = f"{provider}/{wire_model}"
        if provider not in self.providers or not is_name(wire_model) or not is_name(origin):
            return None
        entries = (self.models.get(alias), *self.models.values())
        known = (model for model in entries if model and model.origin == origin)
        unlisted = ModelSpec(alias=origin, name=origin, provider=provider, wire_model=wire_model)
        return next(known, unlisted)

    def check(self, model: ModelSpec) -> None:
        """Raise `NoCredentials` if its provider is not connected, or `UnknownModel` if gone."""
        if (provider := self.providers.get(model.provider)) is None:
            raise UnknownModel(f"{model.alias}: its provider {model.provider} no longer exists")
        if not provider.has_credentials:
            lacks = "is not signed in" if provider.driver == "chatgpt" else "has no key"
            raise NoCredentials(
                f"{model.alias}: {provider.name} {lacks}; {provider.how_to_connect}"
            )

    def start(self) -> ModelSpec:
        """Choose the model of a new session that names none. Raises `Failure`."""
        for model in self._start_candidates():
            if model and self._is_usable(model):
                return model
        for provider in self.providers.values():
            if provider.has_credentials and not provider.keyless:
                raise UnknownModel(
                    f"no model of {provider.name} is known; "
                    f"pass --model {provider.id}/WIRE-ID, or add one to models.toml"
                )
        raise NoCredentials(
            f"{NO_KEY}; run {HOW_TO_CONNECT}, or pass --model ollama/NAME for a local one"
        )

    def effort_for(self, model: ModelSpec) -> str:
        """The effort that was last used with `model`, or else its default."""
        last = (r.effort for r in self.recent if f"{r.provider}/{r.wire_model}" == model.origin)
        return next((effort for effort in last if effort in model.efforts), model.default_effort)

    def for_child(self, name: str, parent: ModelSpec) -> ModelSpec:
        """A sub-agent's model, named by alias, by tier, or as `inherit`."""
        tier = name.lower()
        if tier in ("", "inherit"):
            return parent
        if tier not in TIERS or name in self.models:
            return self.resolve(name)
        if mapped := self.subagents.tiers.get(tier):
            return parent if mapped == "inherit" else self.resolve(mapped)
        is_claude = parent.provider == "anthropic"
        return (newest_claude(self._usable(), tier) if is_claude else None) or parent

    def offered(self, current: ModelSpec | None = None) -> tuple[settings.Model, ...]:
        """What a picker lists: the usable models, with the remembered ones ranked from 1."""
        remembered = [model for model in self._remembered() if self._is_usable(model)]
        ranks = {model.alias: rank for rank, model in enumerate(remembered, 1)}
        models = {m.alias: m for m in (*self._usable(), *remembered, current) if m}
        return tuple(
            settings.Model(
                model.alias,
                model.name,
                ranks.get(model.alias, 0),
                model.efforts,
                model.default_effort,
                self.effort_for(model),
            )
            for model in models.values()
        )

    def _is_usable(self, model: ModelSpec) -> bool:
        return self.providers[model.provider].has_credentials and model.alias not in self.hidden

    def _usable(self) -> list[ModelSpec]:
        return list(filter(self._is_usable, self.models.values()))

    def _remembered(self) -> Iterator[ModelSpec]:
        for recent in self.recent:
            if found := self.find(recent.provider, recent.wire_model, recent.model):
                yield found

    def _start_candidates(self) -> Iterator[ModelSpec | None]:
        """Yield models in order of preference: recent, default, preferred, then any."""
        yield from self._remembered()
        yield self.named(self.default_model)
        usable = self._usable()
        for provider, aliases in self.start_models.items():
            if provider == "anthropic":
                yield newest_claude(usable, "opus")
            yield from map(self.models.get, aliases)
            yield from (model for model in usable if model.provider == provider)
        yield from usable

    def _unknown(self, name: str) -> str:
        if name in self.providers:
            return f"{name} is a provider; name a model of it as {name}/WIRE-ID"
        close = get_close_matches(name[:256], self.models, n=1)
        hint = f'did you mean "{close[0]}"?' if close else "name an alias, or PROVIDER/WIRE-ID"
        return f'unknown model "{name[:256]}"; {hint}'
