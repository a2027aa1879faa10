"""The commands, which parse, call and print. `commands.py` names the module of each.

A module `COMMAND_part` serves that command. Those with other names are shared by several.
"""
