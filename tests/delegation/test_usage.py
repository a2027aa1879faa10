"""What is refused before anything is started or sent."""

import shlex

import pytest
import trio

from actors import Latest
from craze.cli.flags.prompt_source import read_prompt
from craze.cli.flags.waiting import PromptFlags
from craze.cli.parser import parse
from craze.client.follow.context import Deadline
from craze.errors import Failure, UsageError
from craze.store.registry import live_hosts

KEEPS = "a reopened session keeps its own"


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("new --plan x", 2, "--plan needs --wait"),
        ("new --max-message 0 x", 2, "--max-message needs --wait"),
        ("new --prompt-file -", 2, "--prompt-file needs --wait"),
        ("new --wait --plan --ask x", 2, "--ask and --plan are mutually exclusive"),
        ("new --title '\x1b[2J ' x", 2, "--title needs some visible text"),
        ("new --load abcd --provider grok", 2, f"--load does not take --provider: {KEEPS}"),
        ("new --load abcd -C /", 2, f"--load does not take --dir: {KEEPS}"),
        ("new --load abcd x", 2, "--load does not take a prompt"),
        ("new --load ''", 2, "--load needs a session's id"),
        ("new --wait --unattended x", 2, "--wait and --unattended are mutually"),
        ("new --wait --check ' ' x", 2, "--check needs a command"),
        ("new --wait --check 'a\nb' x", 2, "--check needs a command: one line"),
        ("new --wait --check true --check-rounds 0 x", 2, "--check-rounds must be from 1"),
        ("new --follow-events ci x", 2, "--follow-events needs a parent"),
        ("new --base main x", 2, "--base needs --worktree"),
        ("new --load abcd --worktree", 2, f"--load does not take --worktree: {KEEPS}"),
        ("result abcd --turn 0", 2, "--turn must be a turn's number"),
        ("wait abcd --check-rounds 2", 2, "--check-rounds needs --check"),
        ("fork abcd --timeout 1s", 2, "--timeout and --max-message need --wait"),
        ("fork abcd --worktree a --in-place", 2, "--worktree and --in-place are mutually"),
        ("fork abcd", 1, "no session abcd"),
        ("rewind abcd", 2, "give --turn N"),
        ("diff abcd --turn 0", 2, "--turn counts from 1"),
        ("new --wait", 2, "no prompt"),
        ("new --wait ' '", 2, "the prompt is empty"),
        ("new --wait --prompt-file f x", 2, "the prompt is either words or --prompt-file"),
        ("new --wait --remove-prompt-file x", 2, "--remove-prompt-file needs --prompt-file"),
        ("new --wait --timeout 9 x", 2, "--timeout must be a duration"),
        ("new --wait --provider nobody x", 2, "unknown provider"),
        ("new --wait x", 1, "no default provider yet; pass --provider cursor, grok, gx or native"),
        ("new --wait --provider demo -C /no/such x", 1, "/no/such is not a directory"),
        ("new --wait --prompt-file /no/such", 1, "cannot read the prompt from /no/such: no such"),
        ("send abcd --max-message 9 x", 2, "--max-message needs --wait"),
        ("send abcd --wait --max-message=-1 x", 2, "--max-message must not be negative"),
        ("send 'fix it'", 2, "no prompt"),
        ("send abcd x", 1, "no session abcd"),
        ("wait abcd --from turn-1", 2, "--from must be a handle"),
        ("wait abcd --from i.1.turn-1", 1, "no session abcd (handle i.1.turn-1)"),
        ("cancel abcd", 1, "no session abcd"),
        ("cancel abcd extra", 2, "too many arguments"),
    ],
)
def test_refusals(line, code, message):
    with pytest.raises(Failure) as raised:
        trio.run(parse(shlex.split(line))[0])
    assert str(raised.value).startswith(message)
    assert (raised.value.exit_code, live_hosts()) == (code, [])


def test_a_broken_config_is_named_before_what_follows_from_it(world, capsys):
    world.config("provider = ")
    with pytest.raises(Failure, match="no default provider"):
        trio.run(parse(["new", "--wait", "task"])[0])
    assert "config.toml" in capsys.readouterr().err


async def prompt_in(path, data):
    await trio.Path(path).write_bytes(data)
    flags = PromptFlags(prompt_file=str(path), remove_prompt_file=True)
    return await read_prompt((), flags, Deadline(Latest(0)), "craze send")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
async def test_a_prompt_file_reads_alike_however_it_was_saved(tmp_path, encoding, newline):
    data = "\ncafé\n\n  日本\n\n".replace("\n", newline).encode(encoding)
    assert await prompt_in(tmp_path / "task", data) == "café\n\n  日本"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\xef\xbb\xbf\r\n", "is empty"),
        (b"x" * (32 * 1024 + 1), "is over 32 KiB"),
        (b"x" * 2**20, "is over 32 KiB"),
        ("café".encode("cp1252"), "not UTF-8"),
        ("cafe".encode("utf-16-le"), "not UTF-8"),
        ("cafe".encode("utf-32"), "not UTF-8"),
    ],
    ids=["empty", "a byte over", "far over", "another encoding", "no byte order mark", "UTF-32"],
)
async def test_a_refused_prompt_file_is_still_removed(tmp_path, data, message):
    with pytest.raises(UsageError, match=message):
        await prompt_in(tmp_path / "task", data)
    assert not await trio.Path(tmp_path / "task").exists()


async def test_the_longest_prompt_is_taken(tmp_path):
    assert len(await prompt_in(tmp_path / "task", b"x" * 32 * 1024 + b"\n")) == 32 * 1024
