import errno
import os
import re
import sys
import time
from pathlib import Path

from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.native.tools.output import KEPT_SECONDS, keep_head, sweep_saved_output
from craze.system.processes import is_running
from craze.system.redaction import NO_KEYS
from protocol.control.events import ToolEvent
from tests.agents.native.scripted import call


def saved_file(text):
    return Path(re.search(r"/\S+/tool_[\w-]+", text)[0])


async def test_a_command_gives_its_merged_output_and_exit_code(native_home, session):
    native_home.write("sub/x", "")
    failing, elsewhere, reading, killed, nowhere = await session.use(
        call("bash", command="echo out; echo err >&2; exit 3"),
        call("bash", command="pwd", workdir="sub"),
        call("bash", command="cat"),
        call("bash", command="kill -9 $$"),
        call("bash", command="true", workdir="nowhere"),
    )
    assert (failing.text, failing.is_error) == ("out\nerr\n\n[Exit code 3.]", False)
    assert (elsewhere.text, reading.text) == (str(native_home.workspace / "sub"), "(no output)")
    assert "signal: killed" in killed.text
    assert "not a directory" in nowhere.text
    row = session.rows[0]
    assert (row.kind, row.output.exit_code, row.output.stdout) == ("execute", 3, "out\nerr\n")


async def test_the_exit_ends_the_call_and_its_whole_group(session):
    result = await session.tool("bash", command="sleep 600 & echo $!")
    assert not is_running(int(result.text))


async def test_a_command_is_killed_at_its_timeout_where_there_are_no_jobs(native_home):
    async with native_home.open(interactive=False) as session:
        result = await session.tool("bash", command="sleep 600", timeout=1)
    assert result.is_error
    assert "ran out of time" in result.text


async def test_a_command_with_no_descriptor_for_its_pipe_says_so(session, monkeypatch):
    def refuse():
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(os, "pipe", refuse)
    assert "could not start: too many open files" in (await session.tool("bash", command=":")).text


async def test_characters_that_arrive_a_byte_at_a_time_stay_whole(session):
    script = "import os,time\nfor b in '日本語🙂'.encode(): os.write(1,bytes([b])); time.sleep(.01)"
    assert (
        await session.tool("bash", command=f'{sys.executable} -Sc "{script}"')
    ).text == "日本語🙂"
    assert "\ufffd" not in repr(session.all(ToolEvent))


async def test_long_output_keeps_its_end_and_is_saved_whole(session):
    tall, heavy = await session.use(
        call("bash", command="seq 3000"), call("bash", command="seq 99999")
    )
    assert tall.text.split("\n")[2:] == [str(n) for n in range(1001, 3001)]
    assert saved_file(tall.text).read_text().split() == [str(n) for n in range(1, 3001)]
    assert saved_file(heavy.text).read_text().split() == [str(n) for n in range(1, 100_000)]
    assert saved_file(heavy.text).stat().st_mode & 0o777 == 0o600
    output = session.rows[1].output
    assert (output.truncated, output.stdout_head[:4], output.stdout[-6:]) == (
        True,
        "1\n2\n",
        "99999\n",
    )


def place_in(folder):
    return ToolEnvironment(folder, folder, NO_KEYS, NO_KEYS, tuple, session_id="craze-1")


def test_other_output_keeps_its_start_and_old_files_are_swept(tmp_path):
    assert keep_head("short", place_in(tmp_path)) == "short"
    old, new = (keep_head("é" * 30_000, place_in(tmp_path)) for _ in range(2))
    assert old.startswith("é" * 25_600 + "\n")
    assert saved_file(old).name.endswith("_craze-1")
    os.utime(saved_file(old), (0, time.time() - KEPT_SECONDS - 1))
    sweep_saved_output(tmp_path)
    assert (saved_file(old).exists(), saved_file(new).read_text()) == (False, "é" * 30_000)


def test_a_disk_that_refuses_the_file_costs_only_the_file(tmp_path):
    (tmp_path / "tool-output").write_text("in the way")
    assert "could not be saved" in keep_head("x" * 60_000, place_in(tmp_path))


async def test_git_does_not_wait_in_the_users_editor(session, monkeypatch):
    monkeypatch.setenv("GIT_EDITOR", "vi")
    assert (await session.tool("bash", command="git var GIT_EDITOR")).text.strip() == "true"
