"""One conversation: its turns, queue, asks, sub-agents and event log."""
