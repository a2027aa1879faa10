"""Which multiplexers the environment says that craze runs in."""

import re
from collections.abc import Mapping


def reporting_targets(environ: Mapping[str, str]) -> list[str]:
    in_herdr = (
        environ.get("HERDR_ENV") == "1"
        and environ.get("HERDR_SOCKET_PATH")
        and environ.get("HERDR_PANE_ID")
    )
    in_roost = environ.get("ROOST_SOCKET") and re.fullmatch(
        r"0*[1-9][0-9]*", environ.get("ROOST_TAB_ID", "")
    )
    return [name for name, applies in (("herdr", in_herdr), ("roost", in_roost)) if applies]
