"""The files that people write, as their editors save them: read alike, or the cause is named."""

import math
import re

import pytest
import trio

from actors import Latest
from craze.agents.native.context.instructions import InstructionReader
from craze.cli.flags.prompt_source import read_prompt
from craze.cli.flags.waiting import PromptFlags
from craze.client.follow.context import Deadline
from craze.errors import Failure, UsageError
from craze.llm.models.files import read_models, read_providers
from craze.store.config import ClaudeCompat, load_config


def words(text):
    """Stray spaces and blank lines may stay in prose. A carriage return may not."""
    return re.findall(r"[^ \t\n]+", text)


def config(folder):
    loaded = load_config()
    return " ".join(loaded.problems) or loaded.agents


def prompt(folder):
    flags = PromptFlags(prompt_file=str(folder / "task.md"))
    return words(trio.run(read_prompt, (), flags, Deadline(Latest(0), math.inf), "craze"))


def instructions(folder):
    reader = InstructionReader(folder / "nobody", ClaudeCompat(), str)
    found = [words(each.text) for each in reader.read([folder])]
    return " ".join(reader.problems) or found


FILES = {
    "config.toml": (config, '[agents.a]\ncommand = "a"\nlabel = "Café"\n'),
    "models.toml": (read_models, '[models.a]\nprovider = "p"\nname = "Café"\n'),
    "providers.toml": (read_providers, '[providers.p]\nkeyless = true\nname = "Café"\n'),
    "task.md": (prompt, "Fix the Café.\nThen rest.\n"),
    "AGENTS.md": (instructions, "# Café\nUse tabs.\n"),
}
ALIKE = {
    "a byte order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "stray spaces": lambda text: text.replace("\n", " \t\n  ").encode(),
    "blank lines": lambda text: f"\n{text}".replace("\n", "\n\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("CRAZE_HOME", str(tmp_path))

    def read_as(name, data):
        (tmp_path / name).write_bytes(data)
        try:
            return FILES[name][0](tmp_path)
        except (Failure, UsageError) as error:
            return str(error)

    return read_as


@pytest.mark.parametrize("name", FILES)
def test_each_way_of_saving_reads_like_a_clean_file(read, name):
    text = FILES[name][1]
    clean = read(name, text.encode())
    assert not isinstance(clean, str)
    assert "Café" in str(clean)
    for way, save in ALIKE.items():
        assert read(name, save(text)) == clean, way


@pytest.mark.parametrize("name", FILES)
def test_an_encoding_that_would_be_a_guess_is_named(read, name):
    text = FILES[name][1]
    for data in (text.encode("cp1252"), text.replace("é", "e").encode("utf-16-le")):
        assert "not UTF-8 text" in read(name, data)


@pytest.mark.parametrize("name", ["config.toml", "models.toml", "providers.toml"])
def test_what_pasting_and_typing_leave_in_toml_is_named(read, name):
    text = FILES[name][1]
    for changed, cause in (
        (f"```toml\n{text}```\n", "line 1, column 1), which is a Markdown code fence"),
        (text.replace(" = ", "\xa0= "), "a no-break or invisible space"),
        (text.replace('"Café"', "“Café”"), "a curly quote"),
        (text.replace("name", "Name").replace("label", "Name"), "Name"),
    ):
        assert cause in read(name, changed.encode())
    assert not isinstance(read(name, text.replace("é", "\xa0👩‍💻 ").encode()), str)


def test_a_sandbox_that_is_asked_for_in_unmarked_utf16_fails_closed(read):
    read("config.toml", "[sandbox]\nenabled = true\n".encode("utf-16-le"))
    assert load_config().sandbox.fault.endswith("a NUL, so this is not UTF-8 text")


def test_instructions_under_a_name_in_another_case_are_pointed_out(tmp_path):
    (tmp_path / "Agents.MD").write_text("Use tabs.")
    if (tmp_path / "AGENTS.md").exists():
        pytest.skip("this file system ignores case")
    assert instructions(tmp_path).endswith("Agents.MD is not read: AGENTS.md would be")
