"""`craze providers`: list which agents can start, and what to do about those that cannot."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from craze.agents.availability import provider_states
from craze.cli.any_machine import MachineFlag
from craze.cli.flags.checks import exclusive
from craze.cli.flags.machine import chosen_machine
from craze.cli.output.json_lines import json_line
from craze.cli.output.table import aligned
from craze.cli.stderr import say
from craze.client.hub import ask_hub
from craze.store.config import load_config
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from protocol.control.hub import PATH_CHARS, CreateOptions, GetCreateOptions, ProviderOption


async def providers(
    *,
    json: Annotated[bool, Parameter(help="Print one line of JSON.")] = False,
    all_: Annotated[bool, Parameter(name="--all", help="Include those not installed.")] = False,
    hub: Annotated[bool, Parameter(help="Ask the running hub, which `new` goes through.")] = False,
    machine: MachineFlag = None,
) -> None:
    exclusive(all=all_, hub=hub)
    exclusive(all=all_, machine=machine is not None)
    if hub or machine is not None:
        options = await _ask_hub(machine, start=not hub)
        await write_stdout(json_line(options) if json else _with_defaults(options))
    else:
        found = _local_providers(all_)
        await write_stdout(json_line({"providers": found}) if json else _table(found))


def _local_providers(all_: bool) -> list[ProviderOption]:
    config = load_config()
    for problem in config.problems:
        say(problem, "craze providers")
    states = provider_states(config, "all" if all_ else "usual")
    return [ProviderOption(s.id, s.label, s.state, s.reason, s.fix) for s in states]


async def _ask_hub(name: str | None, *, start: bool) -> CreateOptions:
    machine = chosen_machine(name)
    with machine.named_in_errors():
        call = GetCreateOptions(machine.environment_to_send())
        return await ask_hub(machine.hub_dialer(start=start), call)


def _table(found: Sequence[ProviderOption]) -> str:
    rows = [(each.id, each.state.replace("_", " "), each.reason, each.fix) for each in found]
    cells = [[row_text(text) or "-" for text in row] for row in rows]
    return aligned([("PROVIDER", "STATE", "REASON", "FIX"), *cells])


def _with_defaults(options: CreateOptions) -> str:
    recent = [row_text(each.dir, PATH_CHARS) for each in options.recent_dirs] or ["-"]
    default = f"default: {row_text(options.default_provider) or '-'}\n"
    return _table(options.providers) + default + "".join(f"recent: {each}\n" for each in recent)
