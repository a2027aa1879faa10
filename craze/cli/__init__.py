"""The commands, which parse, call and print. `commands.py` names the module of each.

The folders group the commands by subject. `flags/`, `output/` and the modules here are shared.
"""
