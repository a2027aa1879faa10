"""The machines that run sessions: this one, and others through OpenSSH. Start at `machine`."""
