"""What a command line means, and how a wrong one is refused."""

import pytest

from craze.cli.command_table import COMMANDS, DEFAULT, GROUPS, CommandEntry
from craze.cli.flags.checks import workspace_path
from craze.cli.flags.launch import SessionFlags
from craze.cli.parser import BadUsage, parse, protect_text
from craze.cli.run_command import explain
from craze.cli.stderr import say
from craze.errors import Failure, UsageError
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec

KEY = "sk-pasted-by-mistake"


def arguments(*words):
    call, _ = parse(words)
    return call.args, call.keywords


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ([KEY], "craze: unknown command; see craze --help"),
        (["promt"], 'craze: unknown command; see craze --help (did you mean "prompt"?)'),
        ([f"--{KEY}"], "craze: unknown or malformed flag; see craze --help"),
        (["--model", KEY, "prompt"], "craze: flags go after the command; see craze --help"),
        (["--model"], "craze: --model needs a value; see craze --help"),
        ([f"--plan={KEY}"], "craze: --plan takes no value; see craze --help"),
        (["--no-plan"], "craze: unknown or malformed flag; see craze --help"),
        (
            ["--profile", KEY],
            "craze: --profile must be read-only, standard or full; see craze --help",
        ),
        (["version", KEY], "craze version: takes no arguments; see craze version --help"),
        (["serve", KEY], "craze serve: takes no arguments; see craze serve --help"),
        (["prompt", "hi", KEY], "craze prompt: too many arguments; see craze prompt --help"),
        (["prompt", f"-{KEY}"], "craze prompt: unknown or malformed flag; see craze prompt --help"),
        (["prompt", "-c"], "craze prompt: unknown or malformed flag; see craze prompt --help"),
        (
            ["prompt", f"--modle={KEY}"],
            "craze prompt: unknown or malformed flag; see craze prompt --help "
            '(did you mean "--model"?)',
        ),
        (
            ["trust", "a", f"--machine={KEY}"],
            "craze trust: it works on this machine only, so it takes no --machine; "
            "see craze trust --help",
        ),
        (["completion"], "craze completion: SHELL is missing; see craze completion --help"),
    ],
)
def test_a_usage_error_repeats_nothing(words, line):
    with pytest.raises(BadUsage) as caught:
        parse(words)
    assert f"{caught.value.prefix}: {caught.value}" == line


@pytest.mark.parametrize(
    "text", ["- a bullet", "--- a rule", "-h means what?", "-1", '["a"]', "help", "version", ""]
)
def test_any_text_can_be_a_prompt_or_a_follow_up(text):
    args, keywords = arguments("prompt", "--follow-up", text, text, "--json")
    assert (args, keywords["follow_up"], keywords["json"]) == ((text,), (text,), True)


@pytest.mark.parametrize(
    ("words", "protected"),
    [
        ("what does ls -h do", "-- what does ls -h do"),
        ("fix it -h", "--help"),
        ("--help fix it", "--help"),
        ("--model m --help", "--help"),
        ("a --model m -h b --json", "--model m --json -- a -h b"),
        ("--json -- -h", "--json -- -h"),
        ("--model -3 a", "--model=-3 -- a"),
    ],
)
def test_help_is_a_word_only_between_words(words, protected):
    assert protect_text(words.split(), {"--model"}) == protected.split()


@pytest.mark.parametrize(
    ("words", "spec"),
    [
        ("", LaunchSpec()),
        ("--force", LaunchSpec(permission_mode="bypass")),
        ("--no-force --plan", LaunchSpec(permission_mode="prompt", mode="plan")),
        ("--ask --no-fast", LaunchSpec(mode="ask", fast=False)),
        ("--fast --effort high", LaunchSpec(fast=True, effort="high")),
        ("--profile read-only", LaunchSpec(profile="read-only")),
        ("--model a --model b --provider gx", LaunchSpec(model="b", provider="gx")),
        ("--plugin-dir a --plugin-dir b", LaunchSpec(plugin_dirs=("a", "b"))),
    ],
)
def test_a_spec_holds_only_what_was_given(words, spec):
    _, keywords = arguments("serve", *words.split())
    assert keywords.get("session", SessionFlags()).spec() == spec


@pytest.mark.parametrize("pair", ["--ask --plan", "--fast --no-fast", "--force --no-force"])
def test_flags_that_contradict_each_other(pair):
    with pytest.raises(UsageError, match=f"^{pair.replace(' ', ' and ')} are mutually exclusive$"):
        arguments(*pair.split())[1]["session"].spec()


def test_an_empty_flag_still_counts_as_given():
    flags = arguments("--provider", "", "--model", "m", "--workspace", ".")[1]["session"]
    assert flags.given() == ["--model", "--provider"]


def test_a_workspace_is_an_existing_directory(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    assert workspace_path("../") == str(tmp_path)
    for missing in (KEY, "x" * 5000):
        with pytest.raises(UsageError, match=r"^--workspace must be an existing directory$"):
            workspace_path(missing)
    (tmp_path / "gone").rmdir()
    with pytest.raises(Failure, match="no longer exists"):
        workspace_path(None)


def test_craze_config_is_refused_except_where_no_config_is_read(monkeypatch):
    monkeypatch.setenv("CRAZE_CONFIG", "/x")
    for words in ([], ["prompt", "hi"], ["serve"]):
        with pytest.raises(UsageError, match="CRAZE_CONFIG"):
            parse(words)
    assert parse(["version"])[1] == "craze version"
    assert parse(["prompt", "--help"])[1] == "craze prompt"


def group(*errors):
    return BaseExceptionGroup("tasks", errors)


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (Failure("no"), ("no", 1)),
        (UsageError("no"), ("no", 2)),
        (Refusal("closing", "no"), ("no", 1)),
        (group(group(Failure("first")), Failure("second")), ("first", 1)),
        (group(KeyboardInterrupt()), ("interrupted", 1)),
        (BrokenPipeError(), ("its reader went away (stdout closed)", 1)),
        (OSError(28, "No space left on device"), ("no space left on device", 1)),
        (group(Failure("no"), TypeError("a bug")), None),
    ],
)
def test_what_an_error_becomes(error, outcome):
    assert explain(error, DEFAULT) == outcome


def test_a_command_can_have_codes_of_its_own():
    command = CommandEntry("x:x", "", usage_exit=1, interrupt_exit=3)
    assert explain(UsageError("no"), command) == ("no", 1)
    assert explain(KeyboardInterrupt(), command) == ("interrupted", 3)


def test_an_error_is_one_inert_line(capsys):
    say("first\x1b[2J\n\n  second\x1b]52;c;AAAA\x07\n")
    assert capsys.readouterr().err == "craze: first · second\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_the_same_either_way(name, capsys):
    texts = []
    for words in ([name, "--help"], ["help", name]):
        parse(words)[0]()
        texts.append(capsys.readouterr().out)
    assert texts[0] == texts[1]
    assert f"Usage: craze {name}" in texts[0]


def test_help_lists_each_command_under_its_group_in_80_columns(world):
    text = world.run("craze", "--help", env={"COLUMNS": "80"}).stdout
    rows = [line.strip("╭─╮│ ") for line in text.splitlines()]
    heading, found = "", {}
    for row in filter(None, rows):
        name, _, summary = row.partition(" ")
        if row in GROUPS:
            heading = row
        elif name in COMMANDS:
            found[name] = (heading, summary.strip())
    shown = {name: (each.group, each.summary) for name, each in COMMANDS.items() if each.group}
    assert list(found.items()) == list(shown.items())
