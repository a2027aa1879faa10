"""A session's models over time: reloading, remembering, account lists, and requests."""

import json
import shutil
from pathlib import Path

import pytest

from craze.errors import Failure
from craze.llm.api.messages import ModelError, ModelRequest
from craze.llm.auth.credentials import remove_key, save_key
from craze.llm.models.files import native_dir
from craze.llm.models.service import open_models
from tests.llm.api.builders import user
from tests.support.model_server import APIS, KEY, ModelServer, Refuse, Reply

SAMPLE = Path(__file__).with_name("sample")
EFFORTS = {"supported": True, "low": {"supported": True}, "max": {"supported": False}}
CLAUDES = {
    "data": [
        {"id": "claude-opus-5-10", "max_input_tokens": 10**6, "max_tokens": 128_000},
        {"id": "claude-opus-5-9"},
        {"id": "claude-opus-6", "lifecycle": "retired"},
        {"id": "claude-haiku-4-5-20251001", "capabilities": {"effort": EFFORTS}},
        {"id": "broken\nname"},
    ]
}


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("CRAZE_TEST_ANTHROPIC_API", server.url)
        yield server


async def say_hi(models, name=""):
    async def ignore(_deltas):
        pass

    stream = models.stream(await models.start(name))
    return await stream(ModelRequest(system="s", messages=[user("hi")]), ignore)


@pytest.mark.parametrize("api", APIS)
async def test_a_request_goes_where_the_files_say(server, home, api):
    server.configure(home / ".craze", api)
    server.script(Reply("ok"))
    async with open_models() as models:
        assert (await say_hi(models)).message.text == "ok"
    assert (server.requests[0].api, server.requests[0].body["model"]) == (api, "main")


async def test_a_local_server_gets_no_key_and_no_proxy(server, monkeypatch):
    native_dir().mkdir(parents=True)
    (native_dir() / "providers.toml").write_text(f'providers.ollama.base_url = "{server.url}/v1"')
    server.keys = {None}
    server.script(Reply("ok"))
    with ModelServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        async with open_models() as models:
            await models.refresh_lists()
            assert not server.connections
            await say_hi(models, "ollama/qwen3:8b")
        assert not proxy.connections
    assert server.requests[0].body["model"] == "qwen3:8b"


async def test_keys_are_learned_never_forgotten_and_kept_out_of_errors(server, home):
    server.configure(home / ".craze")
    server.script(Refuse(400, f"neither {KEY} nor later-key-123"))
    async with open_models() as models:
        await save_key("meta", "later-key-123")
        models.reload()
        await remove_key("meta")
        models.reload()
        assert not models.table.providers["meta"].has_credentials
        with pytest.raises(ModelError, match=r"neither \[craze:\S+ nor \[craze:\S+$"):
            await say_hi(models)
        (native_dir() / "models.toml").write_text("[")
        with pytest.raises(Failure):
            models.reload()
        assert (await models.start()).alias == "mock/main"


async def test_the_next_session_starts_where_the_last_switched(server, home):
    server.configure(home / ".craze")
    async with open_models() as models:
        for number in range(12):
            await models.remember(models.table.resolve(f"mock/m{number}"), "")
        for effort in ("low", "high"):
            await models.remember(models.table.resolve("mock/other"), effort)
    async with open_models() as models:
        model = await models.start()
        assert (model.alias, models.table.effort_for(model)) == ("mock/other", "high")
        assert [recent.wire_model for recent in models.table.recent] == [
            "other",
            *(f"m{number}" for number in range(11, 2, -1)),
        ]


@pytest.mark.parametrize(("text", "is_kept"), [('{"version": 2}', True), ('{"recent": [', False)])
async def test_a_memory_that_cannot_be_read_stops_nothing(server, home, text, is_kept):
    server.configure(home / ".craze")
    (path := native_dir() / "recent.json").write_text(text)
    async with open_models() as models:
        await models.remember(await models.start("mock/other"), "low")
        assert (await models.start()).alias == "mock/other"
    assert (path.read_text() == text) == is_kept


async def test_anthropics_list_adds_and_hides_models_for_one_key_for_a_day(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    async with open_models() as models:
        await models.refresh_lists()
        server.listing = CLAUDES
        await models.refresh_lists()
        await models.refresh_lists()
        assert len(server.listings) == 2
        opus = await models.start()
        assert (opus.wire_model, opus.ceiling, opus.price) == ("claude-opus-5-10", 64_000, None)
        assert models.table.for_child("haiku", opus).efforts == ("low",)
        assert len(models.table.offered()) == 3

        path = native_dir() / "anthropic-models.json"
        assert KEY not in path.read_text()
        path.write_text(json.dumps(json.loads(path.read_text()) | {"fetched_at": 0}))
        server.listing = {"data": []}
        await models.refresh_lists()
        assert (len(server.listings), len(models.table.offered())) == (3, 3)

        monkeypatch.setenv("ANTHROPIC_API_KEY", "another-key")
        models.reload()
        assert [model.id for model in models.table.offered()] == ["anthropic/claude-opus-5-5"]


async def test_the_files_of_the_first_release_still_open():
    shutil.copytree(SAMPLE, native_dir())
    async with open_models() as models:
        small = await models.start()
        assert (small.alias, small.ceiling, small.price.cache_write) == (
            "bench/small",
            8192,
            250_000,
        )
        assert models.table.effort_for(small) == "high"
        assert models.table.resolve("chatgpt/sample").context_window == 1000
        assert (models.table.compaction.threshold_percent, models.table.warnings) == (80, ())
        assert models.secrets() == {"bench-0123456789", "sample-access", "sample-refresh"}
        await models.remember(small, "low")
    assert json.loads((native_dir() / "recent.json").read_text())["novel"] == "kept"
