"""Handing deferred work to the hub."""

import trio

from craze.client.hub_finder import reach_hub
from craze.store.deferred import Deferred, DeferredStore


async def defer(record: Deferred) -> None:
    """Store the record, and start a hub if none runs. Raises `Failure`.

    The record comes first: a hub looks at the disk before it idles out, so either it sees the
    record, or it has stopped answering and a new one is started.
    """
    await trio.to_thread.run_sync(DeferredStore().save, record)
    await reach_hub(start=True)
