import json

import pytest

from protocol.control.events import NoticeEvent
from tests.agents.native.scripted import PROVIDERS
from tests.support.loopback import Loopback


class Ollama(Loopback):
    """The two calls of Ollama's own API that craze makes. A model is listed once it is loaded."""

    window, loaded = 4096, ()

    def serve(self, exchange):
        if exchange.path == "/api/generate":
            self.loaded = [f"{json.loads(exchange.body)['model']}:latest"]
        models = [{"name": name, "context_length": self.window} for name in self.loaded]
        exchange.answer(200, {"models": models})


@pytest.fixture
def ollama(native_home):
    with Ollama() as server:
        entry = f'[providers.ollama]\ndriver = "openai-compat"\nbase_url = "{server.url}/v1"\n'
        native_home.write(
            native_home.native_dir / "providers.toml", f"{PROVIDERS}{entry}keyless = true"
        )
        yield server


async def test_a_request_that_ollama_would_cut_is_not_sent(native_home, ollama):
    async with native_home.open(model="ollama/qwen3") as session:
        error = (await session.turn("word " * 3000)).error
        assert "a window of 4,096 tokens" in error.message
        assert "OLLAMA_CONTEXT_LENGTH" in error.message
        assert session.model.requests == []
        ollama.window = 16384
        await session.turn("one", "1")
        await session.turn("two", "2")
    assert session.section("usage").context_window == 16384
    assert ["which is little" in each.notice.text for each in session.all(NoticeEvent)] == [True]
