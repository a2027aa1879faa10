"""The screens of the browser, one to a file, each with a template. Start at `routes.py`."""
