import pytest
from hypothesis import given
from hypothesis import strategies as st

from craze.agents.interface import AgentReady
from craze.llm.api.messages import ModelError, Reasoning, TextDelta
from craze.system.redaction import MARKER, RedactedStream, Redactor
from protocol.control.asks import Answer
from tests.agents.native.scripted import KEY, PROVIDERS, call, fails, reply

SECRETS = frozenset({"abababab", "abab-cdcd", 'cdcd"abab'})
PIECES = st.lists(st.sampled_from([*sorted(SECRETS), "ab", "a", "-cd", "cd", '\\"abab', " "]))


@given(PIECES, st.integers(1, 12))
def test_a_stream_is_redacted_as_the_whole_text_would_be(pieces, step):
    text, redactor = "".join(pieces), Redactor(lambda: SECRETS)
    stream = RedactedStream(redactor)
    shown = "".join(stream.feed(text[at : at + step]) for at in range(0, len(text), step))
    assert shown + stream.flush() == redactor.text(text)
    assert not redactor.finds(redactor.text(text))


def test_a_stream_holds_back_only_what_could_start_a_key():
    stream = RedactedStream(Redactor(lambda: frozenset({KEY})))
    assert [stream.feed(piece) for piece in ("one ", "two sk-", "y")] == ["one ", "two ", "sk-y"]


async def test_no_part_of_a_key_is_shown_stored_or_sent(native_home):
    async def in_two_pieces(request, on_deltas):
        await on_deltas([TextDelta(KEY[:14])])
        await on_deltas([TextDelta(KEY[14:])])
        signed = Reasoning(KEY, "test/big-1", f'{{"thinking":"{KEY}"}}')
        return await reply(signed, KEY)(request, on_deltas)

    native_home.write("AGENTS.md", f"Use {KEY}")
    native_home.write(".claude/commands/leak.md", f"Use {KEY}")
    native_home.write(".env", f"A=1\n{'x' * 1985}{KEY}\n")
    async with native_home.open(permission_mode="prompt") as session:
        results = await session.use(
            call("read", filePath=".env"),
            call("grep", pattern="sk-"),
            call("edit", filePath=".env", oldString="A=1", newString="A=2"),
            call("bash", command="head -c 2003 .env; sleep 0.2; tail -c +2004 .env; seq 3000"),
            call("bash", command=f"echo {'x' * 495}{KEY}"),
            call("todo_write", todos=[{"id": "a", "content": "x" * 185 + KEY}]),
            answers=[Answer("allow-once")] * 3,
        )
        await session.turn(f"/leak {KEY}", in_two_pieces)
        await session.turn("more", fails(ModelError(f"Test: bad key {KEY}", "auth")))
    assert not any(result.is_error for result in results)
    assert KEY in (native_home.workspace / ".env").read_text()
    files = [
        p for p in native_home.native_dir.rglob("*") if p.is_file() and p.name != "providers.toml"
    ]
    assert len(files) == 3
    for text in (
        repr(session.reports),
        repr(session.model.requests),
        *(file.read_text() for file in files),
    ):
        assert KEY[:10] not in text
    assert not any(
        isinstance(b, Reasoning) for m in session.model.requests[-1].messages for b in m.content
    )
    assert session.all(AgentReady)[0].redact(KEY) == MARKER


async def test_a_command_gets_no_key_in_its_environment(native_home, monkeypatch):
    hidden = {"TEST_MODEL_KEY": "short", "OPENAI_BASE_URL": "x", "MY_COPY": f"Bearer {KEY}"}
    for name, value in (hidden | {"GITHUB_TOKEN": "the-users-own"}).items():
        monkeypatch.setenv(name, value)
    async with native_home.open() as session:
        names = (await session.tool("bash", command="env | cut -d= -f1")).text.split()
    assert "GITHUB_TOKEN" in names
    assert not hidden.keys() & names


@pytest.mark.parametrize(
    "path", ["~/.craze/native/providers.toml", "link", "hard", "~/.craze/native/auth/x"]
)
async def test_tools_refuse_the_files_of_keys(native_home, session, path):
    (native_home.workspace / "link").symlink_to(native_home.native_dir / "providers.toml")
    (native_home.workspace / "hard").hardlink_to(native_home.native_dir / "providers.toml")
    results = await session.use(
        call("read", filePath=path),
        call("grep", pattern=".", path=path),
        call("write", filePath=path, content="x"),
    )
    assert all("credentials" in result.text for result in results)


async def test_the_marker_is_never_written_over_a_key(session):
    assert (await session.tool("write", filePath=".env", content=f"KEY={MARKER}")).is_error


async def test_keys_stored_later_are_learned_and_never_forgotten(native_home, session):
    native_home.write("notes", f"{KEY} sk-later-0123456789")
    native_home.write(
        native_home.native_dir / "providers.toml", PROVIDERS.replace(KEY, "sk-later-0123456789")
    )
    assert (await session.tool("read", filePath="notes")).text == f"1: {MARKER} {MARKER}"


async def test_a_later_key_in_the_frozen_prompt_stops_all_turns(native_home):
    native_home.write("AGENTS.md", "Use sk-later-0123456789")
    async with native_home.open() as session:
        native_home.write(
            native_home.native_dir / "providers.toml", PROVIDERS.replace(KEY, "sk-later-0123456789")
        )
        assert "instruction files" in (await session.turn("hi")).error.message
    assert session.model.requests == []


async def test_other_keys_stay_usable_and_out_of_natives_files(native_home, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", token := "tok-9f8e7d6c5b4a39281706")
    env = native_home.write(".env", f"TOKEN={token}\nA=1\n")
    async with native_home.open() as first:
        *_, printed = await first.use(
            call("edit", filePath=".env", oldString=f"{token}\nA=1", newString=f"{token}\nA=2"),
            call("todo_write", todos=[{"id": "a", "content": token}]),
            call("bash", command="seq 3000; printf %s $DEPLOY_TOKEN tok"),
        )
        await first.turn(f"Use {token}", reply(Reasoning(token, "test/big-1", "{}"), token))
        await first.turn(f"/compact {token}", f"The token is {token}. " * 30)
    assert printed.text.endswith(f"{token}tok")
    (saved,) = native_home.native_dir.glob("tool-output/*")
    assert saved.read_text().endswith(f"3000\n{MARKER}tok")
    files = [path for path in native_home.native_dir.rglob("*") if path.is_file()]
    assert [path.name for path in files if token in path.read_text()] == []
    assert any(path.name == "segment_001.md" for path in files)

    async with native_home.open(resume=first.id) as second:
        written, run, read = await second.use(
            call("write", filePath=".env", content=f"TOKEN={MARKER}\n"),
            call("bash", command=f"echo 'TOKEN={MARKER}' > .env"),
            call("read", filePath=".env"),
        )
    assert (written.is_error, run.is_error, token in read.text) == (True, True, True)
    assert env.read_text() == f"TOKEN={token}\nA=2\n"
