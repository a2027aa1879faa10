"""The session screen's behaviour. `screen.py` routes input to the handlers in the other files."""
