"""Reporting the session's status to herdr or roost, when craze runs in one of their panes."""
