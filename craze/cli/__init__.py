"""The command line. A command parses its flags, calls the layers below, and prints.

Start at `command_table.py`, which names each command's file in `commands/`. `main.py` is the
program, `own_process.py` sets up its process, `parser.py` reads its arguments, and `run_command.py`
turns errors into exit codes. The other modules, `flags/` and `output/` are shared by commands.
"""
