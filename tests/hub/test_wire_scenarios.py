import json
from dataclasses import replace

import pytest
import trio

from craze.store.paths import index_path
from craze.system import ids
from tests.hub.scripted_hub import open_scripted_hub
from tests.support.scripted_agent import Script
from tests.support.scripted_host import scripted_host
from tests.support.wire import scenario, scenario_names
from tests.support.wire_player import recorded_host, recorded_info


def steps_of(number):
    (name,) = (name for name in scenario_names() if name.startswith(number))
    return scenario(name)


def recorded_spawns(hosts):
    def open_host(request):
        info = replace(recorded_info({"stop": True}), incarnation="CREATED-INCARNATION")
        settings = hosts.settings_for(request, info, "session-created")
        if request.spec.model == "start-fails":
            script = Script(start_error="the agent could not start: no such binary")
            return scripted_host(script, **settings)
        return recorded_host({}, **settings)

    return open_host


async def play(steps):
    async with recorded_host({}) as player, open_scripted_hub() as hub:
        listed = hub.hosts.enlist(player.rig.config.session.info, player.rig.dial)
        hub.hosts.open_host = recorded_spawns(hub.hosts)
        found = []
        for step in steps:
            if step.body == {"name": "unlist"}:
                listed.remove()
                await trio.lowlevel.checkpoint()
            else:
                found += await player.play(
                    [step], lambda s: (hub if s.to_hub else player.rig).stream()
                )
        return found


@pytest.mark.parametrize("number", ["19", "20", "21", "22", "32"])
async def test_the_hub_plays_its_part(number, autojump_clock, monkeypatch):
    monkeypatch.setattr(ids, "host_id", iter(["c" * 12, "d" * 12]).__next__)
    assert await play(steps_of(number)) == []


async def test_the_hub_gives_the_recorded_options(mock_clock, world, monkeypatch):
    world.config('provider = "grok"')
    world.program("grok", "")
    monkeypatch.setenv("PATH", str(world.bin))
    steps = [
        replace(step, body=json.loads(json.dumps(step.body).replace("/home/me", str(world.home))))
        for step in steps_of("26")
    ]
    with index_path().open("w") as index:
        for each in steps[0].body["createOptions"]["recentDirs"]:
            await trio.Path(each["dir"]).mkdir(parents=True)
            row = {"provider": "grok", "cwd": each["dir"], "updatedAt": each["usedAt"]}
            print(json.dumps({"sessionId": ids.uuid7(), **row}), file=index)
    assert await play(steps) == []
