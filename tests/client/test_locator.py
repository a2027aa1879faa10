"""Whether a host that cannot be reached has ended."""

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from craze.client.locator import LocalLocator, host_address
from craze.store.registry import HostEntry, register_host

HOST = "0123456789ab"


@pytest.mark.parametrize("stopping", [False, True])
async def test_a_host_that_has_removed_its_socket_on_its_way_out_has_ended(home, stopping):
    verdicts = []

    async def confirm():
        address = host_address("s", HOST, "/gone")
        verdicts.append(await LocalLocator(str).confirm_death(address))

    async with trio.open_nursery() as nursery:
        with register_host(HOST) as registration:
            entry = HostEntry(host_id=HOST, pid=1, started_at="", socket="/gone", stopping=stopping)
            registration.write(entry)
            nursery.start_soon(confirm)
            await wait_all_tasks_blocked()
    assert verdicts == [stopping]
