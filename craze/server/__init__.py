"""What the host's and the hub's servers share."""
