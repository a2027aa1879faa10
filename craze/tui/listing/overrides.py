"""The list's slash commands, such as `/model`, which set how it starts new sessions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from craze.agents.availability import known_models
from craze.agents.slash.catalog import ACTION_COMMANDS, REVIEW
from craze.client.tui_launcher import Launcher
from craze.errors import Failure
from craze.store.model_catalogs import read_catalog
from craze.system.terminal_text import row_text
from craze.system.units import age, instant
from craze.tui.state.popups import MenuItem, Popup, Word, matching
from protocol.control.launch import LaunchSpec

COMMANDS = {
    "provider": "Choose the agent for new sessions",
    "model": "Choose their model",
    "effort": "Choose their reasoning effort",
    "fast": "Turn their fast option on or off",
    "mode": "Start them in plan or ask mode",
    "worktree": "Give each its own branch and worktree",
    "exit": "Quit; the sessions keep running",
}
_TAKES_A_VALUE = COMMANDS.keys() - {"exit"}
_DEFAULT = "default"
_EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
_FAST = {_DEFAULT: None, "on": True, "off": False}


@dataclass
class Overrides:
    """The choices made with those commands. They last until craze quits."""

    launcher: Launcher
    _chosen: dict[str, str] = field(default_factory=dict)
    _choices_cache: dict[tuple[str, str, str], tuple[str, Sequence[MenuItem]]] = field(
        default_factory=dict
    )
    """Each command's choices, kept while a popup is open because finding them reads files."""

    def applied(self, inherited: LaunchSpec, *, from_worktree: bool) -> LaunchSpec:
        """Return `inherited` with the user's choices applied.

        A session that is started `from_worktree` gets one of its own, unless the user said not to.
        """
        provider = self._chosen.get("provider", inherited.provider)
        model = self._chosen.get("model", inherited.model if provider == inherited.provider else "")
        effort = self._chosen.get("effort", inherited.effort)
        mode = self._chosen.get("mode", inherited.mode)
        worktree = self._chosen.get("worktree", "on" if from_worktree else "off")
        return replace(
            inherited,
            provider=provider,
            model=model if model != _DEFAULT else "",
            effort=effort if effort != _DEFAULT else "",
            fast=_FAST[self._chosen["fast"]] if "fast" in self._chosen else inherited.fast,
            mode=mode if mode != _DEFAULT else "",
            worktree="" if worktree == "on" else None,
        )

    def popup(self, text: str, spec: LaunchSpec, now: float) -> Popup | None:
        """Return the popup that completes a command's name or value in `text`, if there is one."""
        name, space, begun = text[1:].partition(" ")
        if not text.startswith("/") or "\n" in text or (space and name not in _TAKES_A_VALUE):
            self._choices_cache.clear()
            return None
        if not space:
            names = [each for each in COMMANDS if name or each not in ("effort", "fast")]
            about = {each: COMMANDS[each] for each in names}
            about |= {row.name: row.description for row in (REVIEW, *ACTION_COMMANDS)}
            rows = matching(
                [MenuItem(f"/{each} ", f"/{each}", about[each]) for each in about], name
            )
            return Popup(Word(0, len(text), text), rows) if rows else None
        if (key := (name, spec.provider, spec.model)) not in self._choices_cache:
            self._choices_cache[key] = self._choices(name, spec, now)
        title, choices = self._choices_cache[key]
        rows = matching(choices, begun.strip())
        return Popup(Word(len(name) + 2, len(text), begun), rows, title)

    def choose(self, name: str, value: str, spec: LaunchSpec, now: float) -> None:
        """Record a command's value. Raises `Failure` if it cannot be used."""
        offered = [choice.id for choice in self._choices(name, spec, now)[1]]
        takes_any = name == "model" and known_models(spec.provider) is None
        if value not in offered and not takes_any:
            raise Failure(f"no {name} {row_text(value, 40)}: one of {', '.join(offered[:12])}")
        if name == "provider":
            state = next(each for each in self.launcher.provider_choices() if each.id == value)
            if state.state != "ready":
                raise Failure(f"can't start {value}: {state.reason}")
            if value != spec.provider:
                self._chosen.update(model=_DEFAULT, effort=_DEFAULT)
        self._chosen[name] = value

    def _choices(self, name: str, spec: LaunchSpec, now: float) -> tuple[str, Sequence[MenuItem]]:
        """Return the popup's title and the values that the command `name` accepts."""
        if name == "provider":
            return name, [
                MenuItem(each.id, each.id, each.reason, dim=each.state != "ready")
                for each in self.launcher.provider_choices()
            ]
        if name == "fast":
            return name, _plain(_FAST)
        if name == "mode":
            return name, _plain((_DEFAULT, "plan", "ask"))
        if name == "worktree":
            return name, _plain(("on", "off"))
        known = known_models(spec.provider)
        if name == "effort":
            own = next((each.efforts for each in known or () if each.id == spec.model), ())
            return name, _plain((_DEFAULT, *(own if known and spec.model else _EFFORTS)))
        if known is not None:
            return name, [*_plain([_DEFAULT]), *(MenuItem(m.id, m.id, m.name) for m in known)]
        if (catalog := read_catalog(spec.provider)) is None:
            return "model · type its id", _plain([_DEFAULT])
        rows = [*_plain([_DEFAULT]), *(MenuItem(m.id, m.id, m.name) for m in catalog.models)]
        return f"model · last seen {age(now - instant(catalog.observed_at))} ago", rows


def describe_launch(spec: LaunchSpec) -> list[str]:
    """Return a few words for each notable setting in `spec`, the most important first."""
    tree = f"worktree {spec.worktree}".strip() + (f" from {spec.base}" if spec.base else "")
    fast = "" if spec.fast is None else "fast" if spec.fast else "not fast"
    where = (tree if spec.worktree is not None else "", "sandbox" if spec.sandbox else "")
    mode = spec.mode and f"{spec.mode} mode"
    return [*filter(None, (mode, *where, spec.provider, spec.model, spec.effort, fast))]


def _plain(values: Iterable[str]) -> list[MenuItem]:
    return [MenuItem(value, value) for value in values]
