"""The `purge_after` setting: it starts a purge in a process that no session has to wait for."""

import logging
import math
import os
import time
from contextlib import suppress

from craze.client.detached_process import spawn_detached
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.host_logs import log_path
from craze.store.paths import craze_dir, namespace

_HOUR = 3600

log = logging.getLogger(__name__)


def purge_expired_if_due() -> None:
    """Start `craze purge --expired` if one is due, and do not wait for it. Never raises."""
    if _claim_due_purge(load_config().purge_after):
        try:
            _start_purge()
        except (Failure, OSError) as failure:
            log.warning("purge_after: %s", failure)


def _start_purge() -> None:
    log_file = log_path(f"purge-{namespace()}")
    log_file.unlink(missing_ok=True)  # An old log names worktrees that may have gone since.
    arguments = ["purge", "--expired"]
    spawn_detached(
        arguments, mark="CRAZE_PURGE_CHILD", env=os.environ, log=log_file, reparent=True
    ).leave()


def _claim_due_purge(purge_after: float) -> bool:
    """Whether a purge is due: once an hour among all processes, or each shorter `purge_after`."""
    if math.isinf(purge_after):
        return False
    mark = craze_dir() / "purge.checked"
    with suppress(OSError):
        if mark.exists() and 0 <= time.time() - mark.stat().st_mtime < min(purge_after, _HOUR):
            return False
        mark.touch(0o600)
        return True
    return False
