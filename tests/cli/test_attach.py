"""Which session `craze attach` picks, and what it says when it cannot."""

import pytest

from craze.cli.commands.attach import attach
from craze.cli.parser import parse
from craze.errors import Failure, UsageError
from tests.cli.hosts import listed, saved

HINT = "attach to one with: craze attach --session <id>\n"


@pytest.fixture(autouse=True)
def _in_the_workspace(world, monkeypatch):
    monkeypatch.chdir(world.workspace)


@pytest.mark.parametrize(
    ("words", "flag"),
    [("-c", "continue"), ("-r", "resume"), ("--provider=", "provider"), ("--model m", "model")],
)
async def test_flags_of_a_launch_do_not_apply(words, flag):
    with pytest.raises(UsageError, match=f"^--{flag} does not apply: attach joins a running"):
        await parse(["attach", *words.split()])[0]()


async def test_an_id_that_is_malformed_or_unknown():
    with pytest.raises(UsageError, match=r"^--session must be"):
        await attach(session="")
    with pytest.raises(Failure, match=r"^no session abcd$") as caught:
        await attach(session="abcd")
    assert caught.value.exit_code == 1


async def test_the_id_needs_no_flag():
    with pytest.raises(Failure, match=r"^no session abcd$"):
        await parse(["attach", "abcd"])[0]()
    with pytest.raises(UsageError, match=r"^give the id once"):
        await parse(["attach", "abcd", "--session", "ef01"])[0]()


async def test_nothing_runs_anywhere(world, capsys):
    assert await attach() == 1
    assert capsys.readouterr().err == f"craze: no running craze session in {world.workspace}\n"


async def test_sessions_elsewhere_are_listed(world, capsys):
    row = saved(world, title="Other session")
    with listed(workspace="/other", craze_session_id=row.craze_id):
        assert await attach() == 1
    assert capsys.readouterr().err == (
        f"craze: no running craze session in {world.workspace}\n"
        f"  {row.craze_id}  /other  Other session\n{HINT}"
    )


async def test_several_here_are_listed(world, capsys):
    here = str(world.workspace)
    with listed(workspace=here) as one, listed(workspace=here) as two, listed(workspace="/other"):
        assert await attach() == 2
    first, *rows, hint = capsys.readouterr().err.splitlines(keepends=True)
    assert (first, hint) == (f"craze: 2 running craze sessions in {here}:\n", HINT)
    assert set(rows) == {f"  {each.craze_session_id}  {here}\n" for each in (one, two)}


def test_only_a_resolved_target_needs_a_terminal_and_a_socket(world, tmux):
    (link := world.root / "link").symlink_to(world.workspace)
    with listed(workspace=str(link)) as entry:
        done = world.run("craze", "attach")
        terminal = tmux.start("craze", "attach", "--session", entry.craze_session_id[-8:])
        assert terminal.wait_for_exit() == 1
    assert (done.returncode, done.stderr) == (
        2,
        "craze attach: refusing to start TUI on a non-tty\n",
    )
    history = terminal.tmux("capture-pane", "-p", "-J", "-S", "-")
    assert f"craze attach: session {entry.craze_session_id} is unreachable: " in history
