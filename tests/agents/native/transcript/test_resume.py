import json
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from craze.agents.interface import AgentFailed
from craze.agents.native.transcript.parsing import parse
from craze.llm.api.messages import Reasoning
from protocol.control.events import NoticeEvent, ReplayEvent, TodosEvent, UserEvent
from tests.agents.native.scripted import Held, call, reply

SAMPLE = Path(__file__).with_name("sample_v1.jsonl")
NEWER = b'{"type":"bookmark","id":"0a0a0a0a","parentId":null,"timestamp":"2027-01-01T00:00:00Z"}\n'


@pytest.fixture
async def closed(native_home):
    """A session of two turns, the second with a tool step."""
    async with native_home.open() as session:
        await session.turn("one", reply(Reasoning("hm", "test/big-1", '{"s":1}'), "1"))
        await session.tool("todo_write", todos=[{"id": "a", "content": "A"}])
    return session


async def refusal(native_home, session_id):
    with pytest.raises(AgentFailed) as failure:
        async with native_home.open(resume=session_id):
            pass
    return str(failure.value)


@contextmanager
def disk_full_at(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_the_lines_of_a_transcript(native_home, closed):
    header, *entries = native_home.lines(closed)
    assert (header["type"], header["version"], header["id"]) == ("session", 1, closed.id)
    assert [entry["parentId"] for entry in entries] == [None, *(e["id"] for e in entries[:-1])]
    assert [e["type"] for e in entries[:3]] == ["model_change", "effort_change", "mode_change"]
    assert entries[3]["message"]["content"] == [{"type": "text", "data": {"text": "one"}}]
    assert [entry.get("turn") for entry in entries[3:]] == [1, None, 2, None, None, None]
    assert (entries[6]["stopReason"], entries[6]["wire_model"]) == ("tool_use", "big-1")
    assert native_home.transcript(closed).stat().st_mode & 0o777 == 0o600


async def test_a_resume_replays_and_carries_on_with_the_same_prefix(native_home, closed):
    async with native_home.open(resume=closed.id) as session:
        assert [event.replay.phase for event in session.all(ReplayEvent)] == ["start", "end"]
        assert ([e.text for e in session.all(UserEvent)], session.text) == (["one", "go"], "1done")
        assert session.rows[0].title.endswith("(replayed)")
        assert session.all(TodosEvent) == closed.all(TodosEvent)
        assert session.section("usage") == closed.section("usage")
        assert (
            "[completed] A"
            in (await session.tool("todo_write", todos=[{"id": "a", "status": "completed"}])).text
        )
    before, after = closed.model.requests[-1], session.model.requests[0]
    assert (after.messages[:-2], after.tools) == (before.messages, before.tools)
    assert [line["type"] for line in native_home.lines(session)].count("resume") == 1


async def test_a_resume_keeps_the_last_settings_unless_told_otherwise(native_home, closed):
    async with native_home.open(resume=closed.id) as session:
        await session.set("effort", "high")
        await session.set("mode", "plan")
    async with native_home.open() as other:
        await other.set("model", "small")
    async with native_home.open(resume=closed.id) as session:
        effort = session.section("config").effort.current
        assert (session.section("model"), effort, session.section("mode")) == (
            "big",
            "high",
            "plan",
        )
    async with native_home.open(resume=closed.id, mode="ask", model="small") as session:
        assert (session.section("model"), session.section("mode")) == ("small", "ask")


async def test_a_session_that_never_wrote_opens_empty_under_its_id(native_home):
    async with native_home.open(resume="never-wrote") as session:
        await session.turn("hi", "hello")
    assert native_home.lines(session)[0]["id"] == "never-wrote"
    assert "not the id" in await refusal(native_home, "../*")


async def test_closing_in_mid_reply_keeps_the_text(native_home):
    async with native_home.open() as first:
        await first.begin("hi", held := Held(first="Half"))
        await held.asked.wait()
    async with native_home.open(resume=first.id) as second:
        assert second.text == "Half"


async def test_an_open_transcript_is_not_opened_twice(native_home, closed):
    async with native_home.open(resume=closed.id):
        assert "open in another craze process" in await refusal(native_home, closed.id)


async def test_a_cut_anywhere_loses_only_the_unfinished_line(native_home, closed):
    data = native_home.transcript(closed).read_bytes()
    ends = [index + 1 for index, byte in enumerate(data) if byte == 10]
    for cut in {end + offset for end in ends for offset in (-40, -1, 0)}:
        assert parse(data[:cut]).whole == max(end for end in (0, *ends) if end <= cut)


async def test_a_kill_keeps_the_prompt_from_the_first_word_of_its_reply(native_home):
    async with native_home.open() as first:
        await first.begin("the task", held := Held(first="Half"))
        await held.asked.wait()
        at_the_kill = native_home.transcript(first).read_bytes()
    native_home.transcript(first).write_bytes(at_the_kill)
    async with native_home.open(resume=first.id) as second:
        await second.turn("go on", "done")
    assert second.model.said == ["the task", "go on"]


async def test_calls_without_results_are_answered_once(native_home, closed):
    path = native_home.transcript(closed)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:8]))
    for prompt in ("three", "four"):
        async with native_home.open(resume=closed.id) as session:
            await session.turn(prompt, "ok")
        (result,) = session.results
        assert (result.is_error, "interrupted" in result.text) == (True, True)


async def test_a_torn_tail_is_set_aside_and_the_user_is_told(native_home, closed):
    path = native_home.transcript(closed)
    lines = path.read_bytes().splitlines(keepends=True)
    kept, tail = b"".join(lines[:6]), lines[6][:30]
    for _ in range(2):
        path.write_bytes(kept + tail)
        async with native_home.open(resume=closed.id) as session:
            assert path.read_bytes() == kept
            await session.turn("three", "3")
        assert session.model.said == ["one", "1", "three"]
        assert ".torn-" in session.all(NoticeEvent)[0].notice.text
    assert [torn.read_bytes() for torn in path.parent.glob(f"{path.stem}.torn-*")] == [tail, tail]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data + NEWER, "newer craze"),
        (lambda data: data + NEWER.strip(), "newer craze"),
        (lambda data: data.replace(b'"version":1', b'"version":2'), "newer craze"),
        (lambda data: data.replace(b'"mode_change",', b'"mode_change"'), "line 4: not valid JSON"),
        (lambda data: data.replace(b'"turn":2', b'"turn":"2"'), "line 7: turn must be an integer"),
        (lambda data: data.replace(b'"call_id":"', b'"call_id":"x'), "do not pair"),
        (lambda data: data.replace(b'"cwd"', b'"parent_session":"p","cwd"'), "sub-agent's"),
    ],
)
async def test_what_cannot_be_trusted_is_refused_and_left_alone(native_home, closed, spoil, cause):
    path = native_home.transcript(closed)
    path.write_bytes(spoiled := spoil(path.read_bytes()))
    assert cause in await refusal(native_home, closed.id)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (spoiled, [path])


async def test_unknown_entries_and_a_file_as_an_editor_saves_it_are_kept(native_home, closed):
    path = native_home.transcript(closed)
    header, rest = path.read_bytes().split(b"\n", 1)
    saved = b"\xef\xbb\xbf" + (header + b"\n\n" + NEWER + rest).replace(b"\n", b"\r\n")
    path.write_bytes(saved)
    async with native_home.open(resume=closed.id) as session:
        await session.turn("three", "3")
    assert (session.text, path.read_bytes()[: len(saved)]) == ("1done3", saved)


async def test_a_full_disk_stops_the_turn_and_loses_nothing(native_home, session):
    await session.tool("read", filePath=".")  # So that nothing is imported on the full disk.
    before = native_home.transcript(session).read_bytes()
    with disk_full_at(len(before) + 10):
        ending = await session.turn("two", call("read", filePath="."), "never asked")
    assert "cannot be written: file too large" in ending.error.message
    assert native_home.transcript(session).read_bytes() == before
    await session.turn("three")
    assert [line["turn"] for line in native_home.lines(session) if "turn" in line] == [1, 2, 3]


async def test_the_first_format_still_opens(native_home):
    session_id = json.loads(SAMPLE.read_text().splitlines()[0])["id"]
    folder = native_home.native_dir / "sessions/--srv-shop--"
    folder.mkdir(parents=True)
    shutil.copy(SAMPLE, folder / f"20270302T081500Z_{session_id}.jsonl")
    async with native_home.open(resume=session_id) as session:
        await session.turn("next", "ok")
    summary, *tail = session.model.requests[0].messages
    assert "The goal is to fix the parser." in summary.text
    kinds = {type(block).__name__ for message in tail for block in message.content}
    assert kinds == {"TextPart", "Image", "Reasoning", "ModelToolCall", "ToolResult"}
    assert (session.section("mode"), session.section("config").effort.current) == ("ask", "high")
    assert session.all(TodosEvent)[-1].todos[0].content == "Fix the parser"
    assert session.all(NoticeEvent) == []
