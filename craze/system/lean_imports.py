"""Importing part of a package whose `__init__` would import all of it."""

import sys
from importlib.util import find_spec, module_from_spec


def defer_package(name: str) -> None:
    """Let its modules be imported now, and run its `__init__` only if a name of that is used."""
    spec = None if name in sys.modules else find_spec(name)
    if not (spec and spec.loader and spec.submodule_search_locations):
        return
    loader = spec.loader

    def missing(attribute: str) -> object:
        # The import system asks for a module, or a special name, before it looks elsewhere.
        if attribute.startswith("__") or find_spec(f"{name}.{attribute}"):
            raise AttributeError(attribute)
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    sys.modules[name] = package = module_from_spec(spec)
    vars(package)["__getattr__"] = missing
    parent, _, last = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], last, package)
