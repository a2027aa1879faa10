"""Reports to herdr and roost, against a stand-in on a socket."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace

import trio

from actors import Latest, open_tasks
from craze.tui.multiplexers.reporter import open_reporter, reporting_targets
from protocol.control import events as ev
from protocol.control.asks import AskEnd, Permission
from tests.tui.offline_screen import OfflineScreen

STARTED = ev.TurnEvent(ev.Turn("t", "started", "secret prompt"))
ENDED = ev.TurnEvent(ev.Turn("t", "ended", stop_reason="end_turn"))
ASKED, ANSWERED = ev.PermissionEvent(Permission("p", "bash")), ev.AskEndEvent(AskEnd("p"))


@asynccontextmanager
async def multiplexer(path, result):
    heard = Latest(())

    async def answer(stream):
        request = json.loads(await stream.receive_some())
        replies = ({"event": "noise", "id": request["id"]}, {"id": request["id"], "result": result})
        await stream.send_all(b"".join(json.dumps(reply).encode() + b"\n" for reply in replies))
        await stream.receive_some()
        heard.publish((*heard.value, request))

    with trio.socket.socket(trio.socket.AF_UNIX) as socket:
        await socket.bind(str(path))
        socket.listen()
        async with open_tasks() as tasks:
            tasks.start_soon(trio.serve_listeners, answer, [trio.SocketListener(socket)])
            yield heard


async def reported(path, environ, result, events, *, before_release, in_all):
    offline = OfflineScreen()
    offline.view.mirror.info = replace(offline.view.mirror.info, provider_session_id="s-1")
    async with multiplexer(path, result) as heard:
        async with open_reporter(environ) as reporter:
            for event in events:
                reporter.update(offline.feed(event).view)
            await heard.wait_for(lambda requests: len(requests) >= before_release)
        await heard.wait_for(lambda requests: len(requests) >= in_all)
    assert "secret" not in json.dumps(heard.value)
    return heard.value, reporter.failures


def roost_at(path):
    return {"ROOST_SOCKET": str(path), "ROOST_TAB_ID": "7"}


async def test_herdr_hears_each_state_but_no_idle_between_queued_turns(runtime_dir):
    path = runtime_dir / "s"
    environ = {"HERDR_ENV": "1", "HERDR_SOCKET_PATH": str(path), "HERDR_PANE_ID": "p1"}
    events = (STARTED, ENDED, STARTED, ASKED, ANSWERED, ENDED)
    requests, failures = await reported(
        path, environ, {"type": "ok"}, events, before_release=5, in_all=7
    )
    params = [request["params"] for request in requests]
    assert [each.get("state") or each.get("tokens") for each in params] == [
        "working",
        {"provider": "native", "model": "ember"},
        "blocked",
        "working",
        "idle",
        {"provider": None, "model": None},
        None,
    ]
    assert params[2]["message"] == "permission bash"
    assert requests[-1]["method"] == "pane.release_agent"
    seqs = [each["seq"] for each in params if "seq" in each]
    assert (seqs, failures) == (sorted(set(seqs)), {})


async def test_roost_is_claimed_told_and_released(runtime_dir):
    path, events = runtime_dir / "s", (STARTED, ASKED, ANSWERED, ENDED)
    requests, _ = await reported(
        path, roost_at(path), {"accepted": True}, events, before_release=5, in_all=6
    )
    members = ("ownership_action", "lifecycle", "detail", "body")
    assert [tuple(map(request["params"].get, members)) for request in requests] == [
        ("claim", "inactive", "session_start", None),
        ("preserve", "working", "prompt", None),
        ("preserve", "waiting", "permission_prompt", "permission bash"),
        ("preserve", "working", "prompt", None),
        ("preserve", "finished", "stop", "Turn complete"),
        ("release", "inactive", "session_end", None),
    ]


async def test_a_tab_with_another_owner_is_left_alone(runtime_dir):
    path, taken = runtime_dir / "s", {"accepted": False, "tab": {"ownership": {"source": "other"}}}
    requests, failures = await reported(
        path, roost_at(path), taken, (STARTED, ASKED), before_release=1, in_all=1
    )
    assert (len(requests), failures) == (1, {"roost": "another program owns this tab"})


def test_only_a_whole_environment_counts():
    assert reporting_targets({"HERDR_ENV": "1", "ROOST_SOCKET": "/s", "ROOST_TAB_ID": " 7"}) == []
    assert reporting_targets(roost_at("/s")) == ["roost"]
