"""What the starter does once, so that no child has to.

Nothing here may read the environment, a user's file or the clock: each child would inherit the
answer.
"""

import gc
import importlib

from craze.cli.main import QUICK_COMMANDS
from craze.cli.parser import build_app

_MODULES = (
    "craze.starter.child",
    "craze.cli.run_command",
    "craze.host.launch",
    "craze.agents.acp.agent",
)


def warm_up() -> None:
    gc.disable()
    for name in _MODULES:
        importlib.import_module(name)
    for name in (*QUICK_COMMANDS, "serve", "hub"):
        build_app(name)[name]
    gc.collect()
    gc.freeze()  # A collection would write to every object, and so copy every shared page.
