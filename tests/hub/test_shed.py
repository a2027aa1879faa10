"""shed's acceptance list, over `craze bridge --hub`."""

from contextlib import ExitStack, closing

import pytest

from tests.hub.shed import Lane, Link, Refused, Source

AGENTS = """
provider = "grok"
[agents.grok]
command = ["craze-fake-agent", "-script", "grok-echo"]
[agents.cursor]
command = ["craze-fake-agent", "-script", "permodel"]
"""


@pytest.fixture
def dial(world):
    world.config(AGENTS)
    with ExitStack() as links:
        yield lambda: links.enter_context(closing(Link(world)))


def test_list_create_control_and_resume(dial, world):
    gate = world.env["CRAZE_FAKE_GATE"] = world.fifo()
    source, sheet = Source(dial()), dial()
    options = sheet.call("sessions.createOptions")
    states = {each["id"]: (each["state"], "reason" in each) for each in options["providers"]}
    assert (states["grok"], states["native"]) == (("ready", False), ("needs_setup", True))
    order = {"cwd": str(world.workspace), "requestId": "a", "prompt": "héllo 🙂"}
    created = sheet.call("session.create", permissionMode="prompt", **order)
    assert sheet.call("session.create", permissionMode="prompt", **order) == created
    host_id = created["session"]["hostId"]
    source.wait_for_row(host_id, activity="idle", lastReply="echo: héllo 🙂")
    assert sheet.call("sessions.createOptions")["recentDirs"][0]["dir"] == order["cwd"]

    lane = Lane(dial(), host_id)
    entries = lane.attached["snapshot"]["main"]["entries"]
    assert [each["text"] for each in entries] == ["héllo 🙂", "echo: héllo 🙂"]
    assert lane.row["capabilities"]["interject"]
    with pytest.raises(Refused, match="not_accepting"):
        lane.act("session.cancel")

    lane.act("session.prompt", mode="queue", text="run grok-long-turn")
    lane.until("tool")
    source.wait_for(lambda rows: "doing" in rows[host_id]["row"])
    lane.act("session.prompt", mode="interject", text="and this")
    assert lane.until("user")["interjection"]
    world.release(gate)
    while "step2" not in lane.until("tool")["tool"]["id"]:
        pass
    world.release(gate)
    assert "and this" in lane.finish_turn()[0]
    lane.act("session.prompt", mode="queue", text="run hang-ack")
    lane.until("text")
    lane.act("session.cancel")
    assert lane.finish_turn()[1] == "cancelled"

    lane.act("session.prompt", mode="queue", text="run grok-ask")
    asked = lane.until("question")["question"]
    picks = {each["id"]: [each["options"][0]["id"]] for each in asked["questions"]}
    lane.act("asks.answer", askId=asked["id"], answer={"answers": picks})
    assert asked["questions"][0]["options"][0]["label"] in lane.finish_turn()[0]

    lane.act("session.prompt", mode="queue", text="run permission")
    lane.link.close()  # The phone goes into a pocket.
    source.wait_for_row(host_id, pendingAsks=1)
    lane = Lane(dial(), host_id, after=lane)
    assert lane.attached.keys().isdisjoint({"snapshot", "reset"})
    (ask,) = lane.asks
    assert lane.until("permission")["permission"]["id"] == ask["id"]
    allow = next(o for o in ask["body"]["permission"]["options"] if o["kind"] == "allow_once")
    lane.act("asks.answer", askId=ask["id"], answer={"optionId": allow["optionId"]})
    assert allow["optionId"] in lane.finish_turn()[0]
    assert lane.ask("session.snapshot")["snapshot"]["seq"] >= lane.cursor["seq"]

    assert lane.act("session.stop") == {}
    while (told := lane.next())[0] != "reset":
        pass
    assert told[1]["reason"] == "session_closed"
    source.wait_for(lambda rows: not rows)


def test_settings_follow_the_model_and_reach_every_client(dial, world):
    order = {"cwd": str(world.workspace), "requestId": "a", "provider": "cursor"}
    host_id = (sheet := dial()).call("session.create", **order)["session"]["hostId"]
    phone, user = Lane(dial(), host_id), Lane(dial(), host_id)
    settings = user.attached["snapshot"]["settings"]

    def change(**setting):
        revision = phone.act("session.set", setting=setting)["rev"]
        while user.cursor["seq"] < revision:
            user.next()
        state = user.events[revision - user.attached["after"]["seq"] - 1]["state"]
        settings.update(state)
        return {each["id"]: each["current"] for each in settings["config"].get("options", ())}

    offered = {
        model["id"]: change(kind="model", value=model["id"]).keys()
        for model in reversed(phone.row["catalogs"]["models"])
    }
    assert len({frozenset(options) for options in offered.values()}) > 1
    change(kind="model", value=next(m for m in offered if {"effort", "fast"} <= offered[m]))
    assert change(kind="config", id="effort", value="high")["effort"] == "high"
    assert change(kind="config", id="fast", value="true")["fast"] == "true"
    phone.act("session.setTitle", title="from the phone")
    Source(sheet).wait_for_row(host_id, title="from the phone", attached=2)
