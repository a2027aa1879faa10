"""What some agents say beyond standard ACP. `standard.py` has the methods that they override."""
