"""The model table: what the files add up to, and which model each rule picks."""

import json
import sys

import pytest

from craze.errors import Failure
from craze.llm.api.messages import TokenUsage
from craze.llm.models.files import BrokenFile, native_dir
from craze.llm.models.model import ModelSpec
from craze.llm.models.table_loader import load_table, readiness

KEY = "key-0123456789"
EMBER, MUSE, OPUS = "fireworks/ember-1", "muse-spark-1.3-contributor", "anthropic/claude-opus-5-5"
TWO_KEYS = {"FIREWORKS_API_KEY": KEY, "META_API_KEY": KEY}
BENCH = '[providers.bench]\ndriver = "openai-compat"\nbase_url = "http://127.0.0.1:9100/v1/"\n'
SMALL = '[models."bench/small"]\nprovider = "bench"\nwire_model = "small-7b"\n'


def table(providers="", models="", recent=(), **environ):
    directory = native_dir()
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "providers.toml").write_text(providers)
    (directory / "models.toml").write_text(models)
    names = ("model", "provider", "wire_model", "effort")
    rows = [dict(zip(names, row, strict=True)) for row in recent]
    (directory / "recent.json").write_text(json.dumps({"version": 1, "recent": rows}))
    return load_table(directory, environ)


def test_the_catalog_is_sound():
    shipped = table()
    starts = [alias for aliases in shipped.start_models.values() for alias in aliases]
    assert {alias for alias in starts if not alias.startswith("chatgpt/")} <= set(shipped.models)
    assert all(model.default_effort in model.efforts for model in shipped.models.values())
    assert (shipped.offered(), shipped.warnings) == ((), ())


@pytest.mark.parametrize(
    ("given", "alias"),
    [
        (TWO_KEYS, EMBER),
        ({"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}, OPUS),
        ({**TWO_KEYS, "models": 'provider_order = ["meta"]'}, MUSE),
        ({**TWO_KEYS, "models": f'default_model = "{MUSE}"'}, MUSE),
        ({**TWO_KEYS, "models": f'default_model = "{OPUS}"'}, EMBER),
        ({**TWO_KEYS, "models": 'default_model = "ollama/qwen3:8b"'}, "ollama/qwen3:8b"),
        ({"providers": BENCH + "keyless = true", "models": SMALL}, "bench/small"),
        (
            {
                **TWO_KEYS,
                "models": f'default_model = "{EMBER}"',
                "recent": [
                    ("glm", "gone", "glm", ""),
                    (OPUS, "anthropic", "x", ""),
                    ("old", "meta", MUSE, ""),
                ],
            },
            MUSE,
        ),
    ],
)
def test_the_start_model(given, alias):
    assert table(**given).start().alias == alias


def test_a_local_server_is_never_chosen_unasked():
    with pytest.raises(Failure, match=r"^no model provider has a key; run craze auth login"):
        table().start()


@pytest.mark.parametrize(
    ("name", "found"),
    [
        (EMBER, (EMBER, "accounts/fireworks/models/ember-1")),
        (
            "fireworks/accounts/fireworks/models/ember-1",
            (EMBER, "accounts/fireworks/models/ember-1"),
        ),
        ("lmstudio/org/new", ("lmstudio/org/new", "org/new")),
    ],
)
def test_names(name, found):
    model = table(**TWO_KEYS).resolve(name)
    assert (model.alias, model.wire_model) == found


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("glm-5", 'unknown model "glm-5"; did you mean "glm-5.3"?'),
        ("ollama", "ollama is a provider; name a model of it as ollama/WIRE-ID"),
        ("ollama/", 'unknown model "ollama/"; name an alias, or PROVIDER/WIRE-ID'),
        (MUSE, f"{MUSE}: Meta has no key; run craze auth login meta, or set META_API_KEY"),
        ("chatgpt/x", "chatgpt/x: ChatGPT plan is not signed in; run craze auth login chatgpt"),
    ],
)
def test_names_that_cannot_be_used(name, said):
    with pytest.raises(Failure) as caught:
        table().resolve(name)
    assert str(caught.value) == said


def test_the_first_usable_variable_comes_before_the_stored_key():
    stored = '[providers.zai-coding-plan]\napi_key = "stored-0123"'
    loaded = table(stored, ZHIPU_API_KEY="short", ZAI_API_KEY=f" {KEY}\n")
    assert loaded.providers["zai-coding-plan"].key == KEY
    assert loaded.warnings == ("ZHIPU_API_KEY is ignored: the key is shorter than 8 bytes",)
    assert loaded.secrets == {KEY, "stored-0123"}
    assert KEY not in repr(loaded)
    assert "stored-0123" not in repr(loaded)


@pytest.mark.parametrize(
    "change",
    ['base_url = "https://elsewhere.example"', 'driver = "openrouter"', "env_keys = []"],
)
def test_a_key_never_follows_a_moved_endpoint_and_is_still_a_secret(change):
    loaded = table(f"[providers.fireworks]\n{change}", FIREWORKS_API_KEY=KEY)
    assert not loaded.providers["fireworks"].has_credentials
    assert (loaded.secrets, "FIREWORKS_API_KEY" in loaded.key_variables) == ({KEY}, True)


def test_a_model_merges_key_by_key():
    own = '[models."glm-5.3"]\ncontext_window = 64000\nefforts = ["low"]\n'
    loaded = table(models=f'{own}[models."{EMBER}".cost]\noutput = 1')
    glm = loaded.models["glm-5.3"]
    assert (glm.name, glm.efforts, glm.default_effort, glm.ceiling) == (
        "GLM-5.3",
        ("low",),
        "",
        16_000,
    )
    assert loaded.models[EMBER].cost(TokenUsage(1, 10, 5, 100, 1000)) == 3_043_000_000
    assert glm.cost(TokenUsage(1)) is None


@pytest.mark.parametrize(
    ("window", "most", "ceiling"), [(0, 0, 32_000), (8192, 0, 2048), (10**6, 0, 32_000), (0, 5, 5)]
)
def test_the_output_ceiling(window, most, ceiling):
    names = dict.fromkeys(("alias", "name", "provider", "wire_model"), "x")
    assert ModelSpec(**names, context_window=window, max_output_tokens=most).ceiling == ceiling


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("providers", f"[{KEY}]\n[{KEY}]", "is not valid TOML (at line 2, column 16)"),
        ("providers", "version = 2", "version must be 1"),
        ("providers", "providers = 3", "providers must hold only tables"),
        ("providers", '[providers."a/b"]', "a provider's id must be"),
        ("providers", "[providers.meta]\napikey = 1", "[providers.meta] unknown key apikey"),
        ("providers", f"[providers.meta]\n{KEY} = 1", "[providers.meta] unknown key (not shown"),
        ("providers", '[providers.meta]\napi_key = "x"', "[providers.meta] api_key is shorter"),
        ("providers", '[providers.x]\ndriver = "y"', "[providers.x] driver must be one of"),
        ("providers", '[providers.x]\nenv_keys = "A"', "[providers.x] env_keys must be a list"),
        ("providers", f'[providers.x]\nenv_keys = ["{KEY}"]', "[providers.x] env_keys must list"),
        ("providers", f'[providers.x]\nbase_url = "http://u:{KEY}@h"', "[providers.x] base_url"),
        ("providers", "[providers.x]\nidle_timeout = nan", "[providers.x] idle_timeout must"),
        ("models", "[models.x]\ncontext_window = 1.5", '[models."x"] context_window must be an'),
        ("models", "[models.x]\ncost.input = -1", '[models."x"] cost.input must be from 0'),
        ("models", '[models.x]\nefforts = []\ndefault_effort = "a"', '[models."x"] default_effort'),
        ("models", "[compaction]\nthreshold_percent = 100", "compaction.threshold_percent must"),
        ("models", '[subagents.tiers]\nbig = "x"', "subagents.tiers takes only fable"),
        ("models", "catalog = false", "default_model is required"),
    ],
)
def test_a_fault_names_its_file_table_and_key(file, text, said):
    with pytest.raises(BrokenFile) as caught:
        table(**{file: text})
    assert str(caught.value).startswith(f"{native_dir() / file}.toml: {said}")
    assert KEY not in str(caught.value)
    assert readiness()[:2] == ("unavailable", f"{file}.toml cannot be read")


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("providers", '[providers.anthropic]\nbase_url = "https://h"', "takes only name, env_keys"),
        ("providers", f'[providers.chatgpt]\napi_key = "{KEY}"', "takes only name;"),
        ("providers", '[providers.x]\ndriver = "anthropic"', "cannot use the driver anthropic"),
        ("providers", '[providers.meta]\nbase_url = "http://localhost"', "that is https, or"),
        ("providers", '[providers.meta]\ndriver = "openai-compat"', "needs a base_url;"),
        ("providers", f'[providers.gone]\napi_key = "{KEY}"', "needs a driver"),
        ("models", SMALL, "names the unknown provider bench"),
        ("models", '[models.gone]\nname = "Gone"', "needs a provider and a wire_model"),
        ("models", '[models."glm-5.3"]\ndefault_effort = "x"', "must be one of efforts"),
        ("models", 'default_model = "gone"', "default_model names an unknown model"),
    ],
)
def test_a_clash_drops_only_its_entry(file, text, said):
    shipped, loaded = table(), table(**{file: text})
    assert (loaded.providers, loaded.models) == (shipped.providers, shipped.models)
    assert [said in warning for warning in loaded.warnings] == [True]


def test_without_the_catalog_the_files_are_the_whole_table():
    alone = 'catalog = false\ndefault_model = "bench/small"\n'
    loaded = table(BENCH + f'api_key = "{KEY}"', alone + SMALL, **TWO_KEYS)
    assert (list(loaded.providers), [m.id for m in loaded.offered()]) == (
        ["bench"],
        ["bench/small"],
    )
    assert loaded.providers["bench"].base_url == "http://127.0.0.1:9100/v1"
    with pytest.raises(BrokenFile, match="default_model names an unknown model"):
        table(BENCH, alone.replace("bench", "gone"))


def test_the_offer_ranks_what_is_remembered():
    recent = [
        ("ollama/q", "ollama", "q", ""),
        (OPUS, "anthropic", "x", ""),
        (MUSE, "meta", MUSE, "low"),
    ]
    offered = table(recent=recent, **TWO_KEYS).offered()
    assert [(m.id, m.recent, m.switch_effort) for m in offered] == [
        (EMBER, 0, "high"),
        (MUSE, 2, "low"),
        ("ollama/q", 1, ""),
    ]


@pytest.mark.parametrize(
    ("name", "alias"),
    [("", EMBER), ("inherit", EMBER), ("opus", EMBER), ("Haiku", MUSE), (MUSE, MUSE)],
)
def test_a_childs_model(name, alias):
    loaded = table(models=f'[subagents.tiers]\nhaiku = "{MUSE}"', ANTHROPIC_API_KEY=KEY, **TWO_KEYS)
    assert loaded.for_child(name, loaded.models[EMBER]).alias == alias


def test_readiness(monkeypatch, home):
    assert readiness()[:2] == ("needs_setup", "no model provider has a key")
    assert not list(home.iterdir())
    monkeypatch.setenv("META_API_KEY", KEY)
    assert readiness() == ("ready", "", "")
    monkeypatch.delenv("HOME")
    assert readiness()[:2] == ("unavailable", "no home directory for native's keys")


def test_readiness_is_light_to_import(world):
    code = "import sys, craze.llm.models.table_loader; print(*sys.modules)"
    loaded = set(world.run(sys.executable, "-c", code).stdout.split())
    assert "tomllib" in loaded
    assert not loaded & {"trio", "httpx2", "jwt", "tomlkit", "ssl"}
