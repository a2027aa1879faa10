"""What the starter does once, so that no child has to.

Nothing here may read the environment, a user's file or the clock: each child would inherit the
answer.
"""

import dataclasses
import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import suppress

import cattrs

from craze.cli.main import QUICK_COMMANDS
from craze.cli.parser import build_app
from protocol.codec import compile_hooks
from protocol.control.calls import Call
from protocol.frozen import compile_init

_MODULES = (
    "craze.starter.child",
    "craze.cli.run_command",
    "craze.host.launch",
    "craze.agents.acp.agent",
)
"""What the commands and hosts import only as they run."""


def warm_up() -> None:
    gc.disable()
    for name in _MODULES:
        importlib.import_module(name)
    for name in (*QUICK_COMMANDS, "serve", "hub"):
        build_app(name)[name]
    for kind in _dataclasses("craze.", "protocol."):
        compile_init(kind)
    for kind in _dataclasses("craze.store.", "protocol."):
        with suppress(cattrs.StructureHandlerNotFoundError):  # It is never read from JSON.
            compile_hooks(kind)
            if issubclass(kind, Call):
                compile_hooks(kind, strict=True)
    gc.collect()
    gc.freeze()  # A collection would write to every object, and so copy every shared page.


def _dataclasses(*packages: str) -> Iterator[type]:
    for name, module in list(sys.modules.items()):
        for each in list(vars(module).values()) if name.startswith(packages) else ():
            if isinstance(each, type) and dataclasses.is_dataclass(each) and each.__module__ == name:
                yield each
