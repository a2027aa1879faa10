"""`craze hub`: run the hub. Other commands start it when they need it."""

import os

from craze.client.auto_purge import purge_expired_if_due
from craze.client.detached_process import HUB_MARK, ReadyPipe
from craze.errors import Failure
from craze.hub.endpoint import HubRunning
from craze.hub.launch import serve
from craze.store.host_logs import log_path, start_logging
from craze.store.paths import namespace
from craze.store.ssh_agent import repair_ssh_links
from craze.system.environment import hub_variables
from protocol.codec import encode
from protocol.control.spawn import Holder, ReadyLine


async def hub() -> None:
    pipe = ReadyPipe(HUB_MARK)
    repair_ssh_links()
    kept = hub_variables()  # A hub started by hand has a whole shell's environment.
    os.environ.clear()
    os.environ.update(kept)
    try:
        start_logging(log_path(f"hub-{namespace()}") if pipe.was_spawned else None)
        purge_expired_if_due()
        await serve(lambda: pipe.announce(encode(ReadyLine(ok=True))))
    except Failure as failure:
        held = Holder("", "") if isinstance(failure, HubRunning) else None
        pipe.announce(encode(ReadyLine(ok=False, error=str(failure), held=held)))
        raise
