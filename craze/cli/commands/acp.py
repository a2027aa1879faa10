"""`craze acp`: be an ACP agent on stdin and stdout, for an editor."""

from craze.cli.any_machine import MachineFlag
from craze.cli.flags.launch import NO_SESSION_FLAGS, SessionFlags
from craze.cli.flags.machine import chosen_machine
from craze.cli.resolved_flags import resolve_flags
from craze.cli.signals import cancel_on_signal
from craze.errors import UsageError
from craze.gateways.acp.hosts import EditorHosts, LocalHosts, RemoteHosts
from craze.gateways.acp.server import serve_editor
from craze.store.config import load_config
from craze.system.stdio import StdioStream


async def acp(*, session: SessionFlags = NO_SESSION_FLAGS, machine: MachineFlag = None) -> None:
    hosts = _hosts(session, machine)
    async with cancel_on_signal():
        await serve_editor(StdioStream(), hosts)


def _hosts(flags: SessionFlags, machine_name: str | None) -> EditorHosts:
    config = load_config()
    is_read_only = config.permissions == "read-only"
    if not (machine := chosen_machine(machine_name)).is_local:
        if flags.agent_bin or flags.plugin_dir:
            raise UsageError("--agent-bin and --plugin-dir cannot be used with --machine")
        return RemoteHosts(
            spec=flags.spec(),
            workspace=flags.workspace or "",
            is_read_only=is_read_only,
            machine=machine,
        )
    resolved = resolve_flags(flags, config)
    if not resolved.config.control_socket:
        why = resolved.config.broken or "it is switched off"
        raise UsageError(f"an editor reaches a session through its control socket, and {why}")
    resolved.check_provider(resolved.spec.provider)
    resolved.warn("craze acp")
    return LocalHosts(
        spec=resolved.spec,
        workspace=resolved.workspace if flags.workspace else "",
        is_read_only=is_read_only,
        agent_bin=resolved.agent_bin,
    )
