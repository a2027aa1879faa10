"""The process that serves one session over a socket."""
