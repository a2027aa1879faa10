"""The rules of the screens that need no browser: safe HTML, answers, and acting only once."""

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from craze.errors import Failure
from craze.web.connection import UNCONFIRMED, SharedByPages
from craze.web.messages import Act, Acted
from craze.web.rendering import highlighted_lines, macros, markdown, sentence
from craze.web.screen import PageAction, PageAddress, Parts, session_url
from craze.web.screens.asks import answer_of
from craze.web.screens.prompts import bookmark_of, has_arrived
from craze.web.screens.transcript import PAGE, TranscriptWindow
from protocol.control import asks
from protocol.control.asks import Answer
from protocol.control.events import Row, TextEvent, ThoughtEvent, UserEvent
from protocol.transcript.model import SessionModel

OPTIONS = (
    asks.PermissionOption("yes", "", "allow_once"),
    asks.PermissionOption("no", "", "reject_once"),
)
PERMISSION = asks.Permission(options=OPTIONS)
QUESTION = asks.Question(questions=(asks.QuestionItem("q", "Which?", (asks.QuestionOption("a"),)),))


@pytest.mark.parametrize(
    ("text", "shown", "absent"),
    [
        ("<script>x</script>", "&lt;script&gt;", "<script"),
        ('<div data-part="main">', "&lt;div", "<div"),
        ("[a](javascript:alert(1))", "javascript", "href"),
        ("[a](/s/other) [b](file:///etc/passwd)", "<a>a</a>", "href"),
        ('[a](https://example.com/"onclick="x)', 'href="https://example.com/%22', '"onclick'),
        ("![a](https://example.com/a.png)", "noopener", "<img"),
        ("- item\n\n  ```html\n  <b>\n  ```", '<pre class="code"', "<b>"),
        ("| a |\n| --: |\n| b |", 'class="right"', "style="),
        ("rm \u202e\x1b[2Jx", "rm x", "\u202e"),
        ("rm &#x202e;x", "rm x", "\u202e"),
    ],
)
def test_an_agents_markdown_stays_text(text, shown, absent):
    assert shown in markdown(text)
    assert absent not in markdown(text)


def test_a_template_drops_the_characters_that_reverse_text():
    assert "&lt;b&gt;x" in macros("controls.html").notice("<b>\u202ex")


@pytest.mark.parametrize("language", ["", "sh"])
def test_an_escape_sequence_hides_no_code_in_a_review(language):
    assert "payload" in highlighted_lines(["echo \x1b]0;payload\x07"], language)[0]


@pytest.mark.parametrize("text", ["e4affc00 failed", "basket.py: no such file", "craze is old", ""])
def test_a_sentence_keeps_the_name_that_begins_it(text):
    assert sentence(text) == text
    assert sentence(f"it's {text}") == f"It's {text}"


def test_a_sessions_address_reads_back():
    address = PageAddress.of(session_url("a/b?", "my box", "review", ask="p&q"))
    assert address == PageAddress(("s", "a/b?", "review"), {"machine": "my box", "ask": "p&q"})


@pytest.mark.parametrize(
    ("ask", "fields", "answer"),
    [
        (PERMISSION, {"option": "yes"}, Answer("yes")),
        (PERMISSION, {"verdict": "reject", "reason": " why "}, Answer("no", reason="why")),
        (PERMISSION, {"verdict": "accept"}, None),
        (PERMISSION, {}, None),
        (asks.Plan(), {"verdict": "accept"}, Answer(accept=True)),
        (asks.Plan(), {"reason": "words"}, None),
        (QUESTION, {"pick-0": "a"}, Answer(answers={"q": ("a",)})),
        (QUESTION, {"text-0": "mine"}, Answer(texts={"q": "mine"})),
        (QUESTION, {"text-0": " "}, None),
        (QUESTION, {"verdict": "reject"}, Answer(skip=True)),
    ],
)
def test_a_form_gives_an_answer_only_if_it_has_one(ask, fields, answer):
    form = PageAction("answer", tuple(fields.items()))
    if answer:
        assert answer_of(ask, form) == answer
    else:
        with pytest.raises(Failure):
            answer_of(ask, form)


async def test_an_action_runs_once_and_only_where_it_was_first_sent(nursery):
    shared, runs, answers, may_end = SharedByPages(), [], [], trio.Event()

    async def send(name, server=shared.server_id, late=False):
        async def job():
            runs.append(name)
            await may_end.wait()
            return Acted(name)

        async def has_run():
            return name == "arrived"

        act = Act(name, "main", "/", "prompt", server=server, late=late)
        answers.append(await shared.run_once(act, job, has_run))

    nursery.start_soon(send, "twice")
    nursery.start_soon(send, "twice")
    await wait_all_tasks_blocked()
    may_end.set()
    await wait_all_tasks_blocked()
    await send("twice", late=True)
    await send("old", late=True)
    await send("moved", server="an earlier one")
    await send("arrived", server="an earlier one", late=True)
    assert runs == ["twice"]
    assert [each.error for each in answers] == ["", "", "", UNCONFIRMED, UNCONFIRMED, ""]


@pytest.mark.parametrize(
    ("before", "after", "arrived"),
    [
        (([], []), (["go"], []), True),
        (([], []), ([], ["go [Image #1]"]), True),
        (([], []), (["go on"], []), False),
        ((["go"], []), (["go"], []), False),
        ((["go"], []), (["go", "go"], []), True),
        ((["a"], ["go"]), (["a", "go"], []), False),  # That is the one that was queued before.
        ((["a"], ["go"]), (["a", "go"], ["go"]), True),
    ],
)
def test_a_later_server_can_tell_whether_a_prompt_arrived(before, after, arrived):
    def session(started, queued):
        model = SessionModel("run")
        for n, text in enumerate(started):
            model.fold(n + 1, UserEvent(text, True, at=f"2026-01-02T03:04:0{n}Z"))
        model.queue = [Row(text=text) for text in queued]
        return model

    form = PageAction("prompt", (("text", "go\n"), ("bookmark", bookmark_of(session(*before)))))
    assert has_arrived(form, session(*after)) == arrived


def test_a_window_that_resumes_begins_where_the_last_one_did():
    model, memory = SessionModel("run"), {}

    def shown_after(count):
        for seq in range(model.seq + 1, model.seq + 1 + count):
            model.fold(seq, (TextEvent, ThoughtEvent)[seq % 2](str(seq)))
        window, parts = TranscriptWindow(PageAddress.of("/s/x"), memory), Parts()
        window.look_at(model, "")
        window.render(parts, model, "/work")
        return [name for name in parts if name.startswith("entry/")]

    first = shown_after(100)
    assert len(first) == PAGE
    assert shown_after(50) == [*first, *(f"entry/{seq}.0" for seq in range(101, 151))]
