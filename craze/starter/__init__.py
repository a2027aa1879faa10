"""The warm starter: one process that has craze imported, and forks commands and hosts on demand.

Importing is most of a short command's time, and most of an idle host's memory. A fork of this
process skips the first and shares the second. It then runs the command as any craze would.

    caller (client/starter.py)       starter (server.py)     child (child.py)
                                     forks a spare ────────▶ warms up, and waits
    connects ──────────────────────▶ passes the call on ───▶ checks who is calling
             ◀────────────────────────────────────────────── HELLO, and its pid
    arguments, environment, descriptors ───────────────────▶ becomes like the caller
             ◀────────────────────────────────────────────── READY
    GO ────────────────────────────────────────────────────▶ runs the command
    passes signals on ◀───────────────────────────────────── the exit code

A child serves one caller. The starter forks the next spare at once, so no caller waits for a fork.

Three rules make it invisible.

- The starter reads nothing from a caller. So nothing passes from one caller to the next, and its
  death costs the running commands nothing.
- `GO` is the one point of commitment. Before it, either side may hang up for any reason, and the
  caller runs the command itself. After it, the caller never does. So no command runs twice.
- What a child cannot copy, such as namespaces, it must already share (`system/process_context.py`).
  The socket's name is a digest of that, and each side checks the other.

The starter is no actor, because a fork would copy Trio's loop and lose its threads.
"""
