"""The control protocol, version 1: between a client and a host or the hub."""
