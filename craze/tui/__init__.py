"""The terminal UI. It is a client of the control protocol like any other.

Start at `run.py`, which takes over the terminal, and `main_loop.py`, which moves between the start
screen, a session and the session list. `screens.py` routes input and decides when to draw.

A key goes to a handler in `session/` or `listing/`. The handler changes plain data in `state/`, and
hands anything slow to its controller. `widgets/` then turns that data into the next frame.

How to add:

- A full screen: write a class with the three members of `screens.Screen`, and pass it to
  `ScreenManager.show`. To go back, show the earlier screen again, but only if yours is still the
  current one: a session that ends brings up the list. The exit keys reach your screen even while a
  dialog is open. `start_screen.StartScreen` is the smallest example, and `review/` a whole one.
  A handler that leaves the `show` to a task must call `ScreenManager.expect_screen` first, or keys
  typed meanwhile go to the old screen. Input is then held, so the task must `show` on failure too.
- A dialog: subclass `Picker`, `Pager` or `screens.Dialog` in `dialogs/`. A key handler opens it
  with `SessionController.ask`, and a task awaits `ScreenManager.ask`.
- A slash command: add a row to `TERMINAL_COMMANDS` in `craze/agents/slash/catalog.py`, and its
  handler to `_action` in `session/commands.py`. If only some sessions can run it, say which in
  `_is_available` in `state/slash.py`.
- A command that acts on a whole session, as `/land` does: add a row to `ACTION_COMMANDS` in the
  catalog, and one to `actions/table.py` with a function that returns a `Proposal`. It then has the
  dialog, and works from the list too.
- A key: add a row to `key_table.py`, and a handler under the same action name. The list's handlers
  are in `ListScreen._actions`, and a session's in `_actions` in `session/composer.py`. A list key
  that calls a host uses `_act` in `listing/row_actions.py`, and its hint goes in `_key_hints` in
  `widgets/list_layout.py`. Then run `python -m tests.tui.key_reference` to update the manual.
  A new scope also needs a row in `LAYERS`, and to allow letters, `_AWAY_FROM_TEXT` in `keymap.py`.
"""
