"""The commands that act on a whole session, such as `/land`, from its screen or from the list.

`runner` starts them, and keeps them going while the user moves between screens. Each of the other
modules turns a command's flags into a `Proposal`, whose rules are below the TUI.
"""
