"""When a routine is due: cron expressions, on the wall clock of a time zone."""

import math
import os
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from craze.errors import UsageError
from craze.system.terminal_text import row_text

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_MACHINE_ZONE = Path("/etc/localtime")


def own_zone_name() -> str:
    """The zone that `TZ` names, which the hub will not have. Empty for the machine's zone."""
    name = os.environ.get("TZ", "").removeprefix(":")
    return "" if name == str(_MACHINE_ZONE) else name.rpartition("/zoneinfo/")[2]


def time_zone(name: str) -> tzinfo:
    """The zone of this name, or the machine's for `""`. Raises `UsageError`."""
    try:
        if name:
            return ZoneInfo(name)
        if not _MACHINE_ZONE.exists():
            return UTC
        with _MACHINE_ZONE.open("rb") as file:
            return ZoneInfo.from_file(file)
    except (KeyError, ValueError, OSError):
        shown = row_text(name or str(_MACHINE_ZONE), 64)
        raise UsageError(f"{shown} is no time zone; --tz takes one such as Europe/Paris") from None


def next_time(cron: str, zone: tzinfo, after: float) -> float:
    """The first time after `after` that `cron` names. Raises `UsageError`.

    A time of day that daylight saving skips comes right after the gap, and one that it repeats
    comes once.
    """
    try:
        start = datetime.fromtimestamp(math.floor(after), zone)
        # During a repeated hour, the next time on the wall clock can be one that is already past.
        times = (each.timestamp() for each in CronSim(_NICKNAMES.get(cron, cron), start))
        return next(each for each in times if each > after)
    except (CronSimError, ValueError) as error:
        fault = str(error).lower()
    except StopIteration:
        fault = "that day never comes"
    raise UsageError(f'--cron "{row_text(cron, 80)}": {fault}; "0 3 * * 1-5" is 03:00 on weekdays')
