import pytest
import trio

from craze.client.hub import (
    REDIAL_SECONDS,
    CapabilityMissing,
    HubRefusal,
    SessionNotThere,
    ask_hub,
    create_call,
    create_session,
    spliced_dialer,
)
from craze.client.session import open_session
from craze.client.transport import Unreachable
from craze.hub import requests
from protocol.control.hello import EndpointCapabilities
from protocol.control.hub import GetCreateOptions, Reopen
from protocol.control.launch import LaunchSpec
from tests.hub.scripted_hub import open_scripted_hub

CURSOR = LaunchSpec(provider="cursor", permission_mode="prompt")


@pytest.mark.parametrize(
    ("call", "lack"),
    [
        (create_call("/", CURSOR, "title"), "set a title at create"),
        (create_call("/", LaunchSpec(mode="plan")), "start a session with those settings"),
        (Reopen("one"), "reopen a saved session"),
        (GetCreateOptions(), "list what it can create"),
    ],
)
async def test_an_older_hub_is_sent_only_what_it_can_do(autojump_clock, monkeypatch, call, lack):
    monkeypatch.setattr(requests, "CAPABILITIES", EndpointCapabilities(session_create=True))
    async with open_scripted_hub() as hub:
        with pytest.raises(
            CapabilityMissing, match=rf"cannot {lack}; .* kill \d+ \(no session ends\)"
        ):
            await ask_hub(hub.dial, call)
        assert hub.hosts.requests == []
        await create_session(hub.dial, create_call("/", CURSOR))
        assert hub.hosts.requests[0].spec == CURSOR


async def test_a_hub_of_another_version_that_cannot_spawn_gets_advice(autojump_clock, monkeypatch):
    monkeypatch.setattr(requests, "__version__", "0.0.1")
    async with open_scripted_hub() as hub:
        hub.hosts.open_host = lambda _: None
        with pytest.raises(HubRefusal) as refused:
            await create_session(hub.dial, create_call("/", CURSOR))
    assert "runs craze 0.0.1 and this is craze" in refused.value.advice
    assert "0.0.1" not in str(refused.value)


async def test_only_a_link_that_has_worked_is_waited_for(autojump_clock):
    async with open_scripted_hub() as hub:
        info = (await hub.hosts.add()).config.session.info
        worked, fresh = (spliced_dialer(hub.dial, info.host_id) for _ in range(2))
        async with open_session(worked, "test") as session:
            assert session.row.session_id == info.session_id
        hub.hosts.registrations[info.host_id].remove()
        with pytest.raises(SessionNotThere):
            await worked().__aenter__()
        await hub.stop()
        for dialer, seconds in ((fresh, 0), (worked, REDIAL_SECONDS)):
            began = trio.current_time()
            with pytest.raises(Unreachable):
                await dialer().__aenter__()
            assert trio.current_time() - began == pytest.approx(seconds, abs=1)
