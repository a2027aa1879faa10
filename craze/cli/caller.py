"""Which session a command is run from."""

import os

from craze.system.ids import is_session_id


def own_session_id() -> str:
    session_id = os.environ.get("CRAZE_SESSION_ID", "")
    return session_id if is_session_id(session_id) else ""
