"""Every fuzz target by name: `make test` gives each to hypothesis, and `make fuzz` to atheris.

A target is a public function of a `*_targets` module. It takes any bytes, and raises at a fault.
"""

from inspect import getmembers, isfunction

from tests.fuzz import (
    file_targets,
    message_targets,
    program_targets,
    proxy_targets,
    text_targets,
    web_targets,
    work_targets,
)

MODULES = (
    *(text_targets, work_targets, file_targets, message_targets),
    *(program_targets, proxy_targets, web_targets),
)
TARGETS = {
    name: function
    for module in MODULES
    for name, function in getmembers(module, isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
}
