"""The hub: it lists, creates and reaches the hosts of one craze directory."""
