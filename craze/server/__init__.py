"""What the host and the hub share as socket servers: the listener, write queue and signals."""
