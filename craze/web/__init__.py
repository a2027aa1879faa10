"""The browser client: `craze web`."""
