"""The machines that run sessions: this one, and others through a link. Start at `machine`."""
