"""Native against a real llama-server. The model is far too small to use tools; it can talk."""

import json
import re

import pytest

from craze.llm.api.messages import ModelError, ModelRequest
from craze.llm.models.service import open_models
from tests.llama.conftest import WINDOW
from tests.llm.api.builders import user

pytestmark = pytest.mark.usefixtures("llama")
MODEL = "llamacpp/smollm2"


def test_a_streamed_conversation(world):
    run = world.start(
        *("craze", "prompt", "--provider", "native", "--model", MODEL, "--json"),
        *("What is the capital of France?", "--follow-up", "And of Italy?"),
    )
    assert run.process.wait(800) == 0, run.stderr
    events = [json.loads(line) for line in run.stdout.splitlines()]
    pieces = [event["text"] for event in events if event["type"] == "text"]
    assert len(pieces) > 2
    assert re.search("Paris.*Rome", "".join(pieces), re.DOTALL)
    assert [e["stopReason"] for e in events if e["type"] == "done"] == ["end_turn", "end_turn"]

    [transcript] = world.craze_home.glob("native/sessions/*/*.jsonl")
    entries = map(json.loads, transcript.read_text().splitlines())
    first, second = (entry["usage"] for entry in entries if "usage" in entry)
    assert second["cache_read"] >= first["input"] > 0


async def test_a_real_overflow_is_recognised():
    async def ignore(_deltas):
        pass

    async with open_models() as models:
        stream = models.stream(await models.start(MODEL))
        with pytest.raises(ModelError) as caught:
            await stream(ModelRequest(system="", messages=[user("word " * 2 * WINDOW)]), ignore)
    assert caught.value.kind == "overflow"
