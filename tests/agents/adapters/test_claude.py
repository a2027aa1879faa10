"""What is particular to `claude --print`."""

import json

from craze.agents.providers import find_provider
from craze.store.config import Config
from tests.agents.adapters.test_adapters import PRINTER, claude_delta
from tests.agents.driver import standing_in, started


async def test_two_replies_of_claude_in_one_turn_stay_apart(world):
    lines = [
        claude_delta(**event)
        for name in "ab"
        for event in ({"message": {"id": name}}, *[{"delta": {"text": name}}] * 2)
    ]
    row = standing_in(find_provider("claude-cli", Config()), "-c", PRINTER, json.dumps(lines))
    async with started(world, row) as run:
        await run.turn()
    assert run.said == "aa\n\nbb"
