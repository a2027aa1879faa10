"""Work that can outlast a step, shell commands and sub-agents, and the tools that start it.

Each runs under a supervised actor: start with `worker.py`. A job is a command in the background.
"""
