"""The fake Grok says nothing that the real one was not recorded saying."""

import json
import sys

from tests.lab.grok_recording import RECORDING, beyond, record


def test_its_fields_and_the_order_of_a_turn_are_the_real_ones(world):
    argv = (sys.executable, "-P", "-m", "craze.fake_agent", "-script", "grok-echo")
    prompts = ("hi", "run grok-subagent", "run grok-ask")
    fake = record(argv, prompts, world.workspace, world.environment())
    real = json.loads(RECORDING.read_text())
    assert {"turn_completed", "subagent_finished", "_x.ai/ask_user_question"} <= set(fake["fields"])
    # Only the fake has a name in its greeting, by which craze knows that it loads nothing.
    assert beyond(real, fake) == {"initialize": [".agentInfo.name: str", ".agentInfo.version: str"]}
    assert fake["turn"] == real["turn"]
