"""The tools that the model calls, and the code that runs them.

`tool.py` says what a tool is, and `toolbox.py` runs a step's calls. The tools that start commands
and sub-agents are in `work/`.
"""
