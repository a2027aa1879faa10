"""What the TUI and the browser both decide about showing a session. Nothing here draws."""
