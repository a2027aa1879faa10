"""`craze frame`, as a real process."""

import pytest

from craze.errors import UsageError
from craze.tui.key_script import parse_script

FRAME = ("craze", "frame", "--agent-bin")


@pytest.fixture
def frame(world, programs):
    return lambda *words, **options: world.run(
        *FRAME, programs / "craze-fake-agent", *words, **options
    )


def test_it_prints_the_last_frame_and_ignores_the_users_settings(world, frame):
    world.config('provider = "grok"\n[keys]\nsend = "f2"\n')
    flags = ("--fake-script", "permission", "--no-force", "--freeze", "--timeout", "60s")
    done = frame(
        *flags,
        "--cols",
        60,
        "--rows",
        14,
        "--keys",
        "<lt>hi<enter><wait:card><down><enter><wait:idle>",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("❯ <hi\n\n✓ bash  echo hello\n  │ hello\n")
    assert done.stdout.count("\n") == 14
    assert [path.name for path in world.home.rglob("*")] == [".craze", "config.toml"]


def test_a_seeded_session_is_resumed_in_colour(frame):
    flags = ("--seed-session", "cursor:s-1:old: work", "--resume", "--fake-script", "load")
    done = frame(
        *flags,
        "--ansi",
        "--print-frames",
        "--timeout",
        "60s",
        "--keys",
        "<enter><wait:text:restored>",
    )
    assert "\x1b[38;2;201;201;212mearlier reply" in done.stdout
    assert "old: work · cursor" in done.stderr


def test_a_wait_that_times_out_exits_3_with_the_frame(frame):
    done = frame("--timeout", "200ms", "--keys", "<wait:text:never>")
    assert (done.returncode, done.stdout) == (3, "")
    assert "message  / for commands" in done.stderr
    assert done.stderr.endswith("craze frame: timed out at <wait:text:never>\n")


def test_a_bad_script_exits_2(frame):
    done = frame("--keys", "ab<secret>")
    assert (done.returncode, done.stderr) == (
        2,
        "craze frame: --keys has a bad token at character 3\n",
    )


@pytest.mark.parametrize(
    "script", ["<", "<>", "<click:1>", "<wait:soon>", "<wait:text:>", "<sleep:x>", "<resize:0,5>"]
)
def test_bad_tokens(script):
    with pytest.raises(UsageError):
        parse_script(script)
