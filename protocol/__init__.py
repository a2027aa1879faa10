"""What goes on a wire, as types and pure functions. Nothing here does I/O.

`control/` is craze's own protocol, `acp/` the one that agents speak, and `transcript/` the fold
from events to a session's state. `codec.py` says how a dataclass becomes JSON.
"""
