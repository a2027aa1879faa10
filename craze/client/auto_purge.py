"""Carrying out `purge_after`, in a process of its own that no session has to wait for."""

import logging
import math
import os
import time
from contextlib import suppress

from craze.client.detached import spawn_detached
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.host_logs import log_path
from craze.store.paths import craze_dir, namespace

_HOUR = 3600

log = logging.getLogger(__name__)


def purge_expired_if_due() -> None:
    """Start `craze purge --expired`, and leave it. Never raises."""
    if _take_turn(load_config().purge_after):
        try:
            _start()
        except (Failure, OSError) as failure:
            log.warning("purge_after: %s", failure)


def _start() -> None:
    log_file = log_path(f"purge-{namespace()}")
    log_file.unlink(missing_ok=True)  # Its refusals name worktrees, which may have gone since.
    arguments = ["purge", "--expired"]
    spawn_detached(
        arguments, mark="CRAZE_PURGE_CHILD", env=os.environ, log=log_file, reparent=True
    ).leave()


def _take_turn(purge_after: float) -> bool:
    """True about once an hour, among all processes, or as often as a shorter `purge_after`."""
    if math.isinf(purge_after):
        return False
    mark = craze_dir() / "purge.checked"
    with suppress(OSError):
        if mark.exists() and 0 <= time.time() - mark.stat().st_mtime < min(purge_after, _HOUR):
            return False
        mark.touch(0o600)
        return True
    return False
