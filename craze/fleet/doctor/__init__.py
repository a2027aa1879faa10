"""The checks of `craze doctor`, and their repairs. Start at `run_checks.py`."""
