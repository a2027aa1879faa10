"""Dialogs: boxes that float over a screen. Most extend `Picker` or `Pager`."""
