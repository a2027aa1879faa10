"""Run many coding agents at once, in sessions that outlive the terminal."""

__version__ = "0.2.0"
