"""The commands that become a host or the hub, or a bridge to one."""
