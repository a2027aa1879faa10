"""The fake agent's scripts. Each module is a family, and ends in its table, `SCRIPTS`."""
