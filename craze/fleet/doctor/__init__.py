"""`craze doctor`: the checks, what they find, and the repairs that lose nothing."""
