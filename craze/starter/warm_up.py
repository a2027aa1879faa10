"""What the starter and its spare child do beforehand, so that no command waits for it.

Nothing here may read the environment or a user's file, or keep the time: each child would inherit
the answer.
"""

import dataclasses
import gc
import importlib
import os
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress

import cattrs
import trio

from actors import open_tasks
from craze.cli.main import QUICK_COMMANDS
from craze.cli.parser import parse, prepare_parser
from craze.store.config import interpret
from craze.system.process_context import context_of
from craze.system.processes import ancestry
from protocol.codec import compile_hooks
from protocol.frozen import compile_init
from protocol.patterns import compile_patterns

_MODULES = (
    "craze.cli.run_command",
    "craze.cli.commands.ps.details",
    "craze.host.launch",
    "craze.workspace.checkpoints.checkpointer",
    "craze.agents.acp.agent",
)
"""What the commands and hosts import only as they run."""
_WITH_JSON = ("craze.client.roster.", "craze.store.", "craze.workspace.", "protocol.")


def warm_up() -> None:
    gc.disable()
    for name in _MODULES:
        importlib.import_module(name)
    for name in (*QUICK_COMMANDS, "serve", "hub", "version"):
        prepare_parser(name)
    compile_patterns()
    for kind in _dataclasses("craze.", "protocol."):
        compile_init(kind)
    for kind in _dataclasses(*_WITH_JSON):
        with suppress(cattrs.StructureHandlerNotFoundError, NameError):  # It never meets JSON.
            compile_hooks(kind)
            if kind.__module__.startswith("protocol.control."):  # Requests are read strictly.
                compile_hooks(kind, strict=True)
    # A collection here would leave gaps for children to fill, and one in a child would write to
    # every object. Either way the shared pages would be copied.
    gc.freeze()


def copy_common_pages() -> None:
    """Run, on dummy input, the code that every command runs.

    Python writes a reference count into each object that it uses, so a fork must first copy that
    object's page. That is a third of a quick command's work.
    """
    context_of(os.getpid())
    ancestry(os.getpid())
    interpret(tomllib.loads('[agents.a]\ncommand = ["a"]'), {})
    parse(["version"])
    trio.run(_send_a_byte)


async def _send_a_byte() -> None:
    sender, receiver = map(trio.SocketStream, trio.socket.socketpair())
    async with sender, receiver, open_tasks() as tasks:
        tasks.start_soon(sender.send_all, b"\0")
        await receiver.receive_some()


def _dataclasses(*packages: str) -> Iterator[type]:
    for name, module in list(sys.modules.items()):
        for each in list(vars(module).values()) if name.startswith(packages) else ():
            is_dataclass = dataclasses.is_dataclass(each)
            if is_dataclass and isinstance(each, type) and each.__module__ == name:
                yield each
