"""`craze asks` and `craze answer`."""

import signal
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from craze.client.machines.machine import LOCAL
from craze.errors import UsageError
from craze.fleet.asks import inbox
from craze.fleet.asks.choices import choose
from craze.fleet.asks.inbox import ListedAsk
from craze.fleet.asks.text import plain_ask
from craze.store.registry import live_hosts
from protocol.control.asks import (
    Answer,
    AskBody,
    AskRecord,
    Permission,
    Plan,
    Question,
    QuestionItem,
    QuestionOption,
    kind_of,
)
from protocol.control.session_info import SessionRow
from protocol.control.tools import Diff
from tests.fleet.monitoring.conftest import CONFIG
from tests.fleet.monitoring.recording import RECORD, notified
from tests.hub.sshd import start_sshd
from tests.support.scripted_agent import ALLOW_OR_DENY
from tests.support.scripted_host import INFO, NEW_YEAR
from tests.support.waiting import wait_until

ODD_LABEL = "it's \\' $(false) !"

PERMISSION = Permission("perm-1", "Shell", ALLOW_OR_DENY)
ONLY_ALWAYS = replace(PERMISSION, options=ALLOW_OR_DENY[:1])
ONE = QuestionItem("one", "Which?", (QuestionOption("a", "Red, dark"), QuestionOption("b", "Blue")))
MANY = replace(ONE, id="many", allow_multiple=True)
FROM_ZERO = QuestionItem("n", "How many?", (QuestionOption("0", "1"), QuestionOption("1", "2")))


def question(*items):
    return Question("ask-1", questions=items)


@pytest.mark.parametrize(
    ("ask", "verdict", "options", "answer"),
    [
        (PERMISSION, "allow", [], Answer("allow")),
        (PERMISSION, "reject", [], Answer("deny")),
        (ONLY_ALWAYS, "reject", [], Answer(cancel=True)),
        (PERMISSION, "option", ["1"], Answer("always")),
        (PERMISSION, "option", ["DENY"], Answer("deny")),
        (question(ONE), "option", ["red, dark"], Answer(answers={"one": ("a",)})),
        (question(MANY), "option", ["2", "a,b"], Answer(answers={"many": ("b", "a")})),
        (
            question(ONE, MANY),
            "option",
            ["b", "1, 2"],
            Answer(answers={"one": ("b",), "many": ("a", "b")}),
        ),
        (question(FROM_ZERO), "option", ["1"], Answer(answers={"n": ("1",)})),
        (question(ONE), "reject", [], Answer(skip=True)),
        (Plan(), "accept", [], Answer(accept=True)),
        (Plan(), "reject", [], Answer(reject=True)),
    ],
)
def test_what_flags_answer(ask, verdict, options, answer):
    assert choose(ask, verdict, options).answer == answer


@pytest.mark.parametrize(
    ("ask", "verdict", "options", "complaint"),
    [
        (ONLY_ALWAYS, "allow", [], r"cannot be allowed just once; --option takes 1 \(Always\)"),
        (PERMISSION, "accept", [], "takes --allow, --reject, --reason TEXT or --option N"),
        (PERMISSION, "option", ["1", "2"], "takes --allow"),
        (PERMISSION, "option", ["4"], "no such option"),
        (question(ONE), "option", ["1,2"], "only one option"),
        (question(ONE, MANY), "option", ["1"], "has 2 questions"),
        (question(ONE), "allow", [], "takes --option N, --text TEXT or --reject"),
        (Plan(), "", [], "takes --accept, --reject or --reason TEXT"),
    ],
)
def test_flags_that_do_not_fit_are_refused(ask, verdict, options, complaint):
    with pytest.raises(UsageError, match=complaint):
        choose(ask, verdict, options)


@pytest.mark.parametrize(
    ("ask", "flags", "answer"),
    [
        (PERMISSION, {"reason": "no"}, Answer("deny", reason="no")),
        (ONLY_ALWAYS, {"reason": "no"}, Answer(cancel=True, reason="no")),
        (Plan(), {"verdict": "reject", "reason": "no"}, Answer(reject=True, reason="no")),
        (question(ONE), {"reason": "no"}, Answer(skip=True, reason="no")),
        (question(ONE), {"texts": ["teal"]}, Answer(texts={"one": "teal"})),
        (
            question(ONE, MANY),
            {"verdict": "option", "options": ["", "1"], "texts": ["teal", ""]},
            Answer(answers={"many": ("a",)}, texts={"one": "teal"}),
        ),
        (PERMISSION, {"verdict": "allow", "reason": "no"}, "only with a rejection"),
        (PERMISSION, {"verdict": "allow", "texts": ["no"]}, "takes --allow"),
        (Plan(), {"verdict": "accept", "reason": "no"}, "only with a rejection"),
        (question(ONE, MANY), {"texts": ["teal"]}, "one --text for each"),
        (question(ONE), {"texts": [" "]}, "--text is empty"),
    ],
)
def test_words_reject_or_answer_and_never_approve(ask, flags, answer):
    flags = {"verdict": "", **flags}
    if isinstance(answer, Answer):
        assert choose(ask, **flags).answer == answer
    else:
        with pytest.raises(UsageError, match=answer):
            choose(ask, **flags)


def shown(ask, *, whole=False):
    row = SessionRow(**vars(INFO), title="Fix", activity="", foreign_turn=False, pending_asks=1)
    record = AskRecord(ask.id, kind_of(ask), "open", AskBody.of(ask), "2026-01-01T00:00:00Z")
    return plain_ask(ListedAsk(LOCAL, row, record), NEW_YEAR + 90, whole=whole).splitlines()


def test_an_ask_shows_its_command_and_diff_and_cannot_forge_a_line():
    command = "ls\x1b[2K\n  craze answer other perm-9\u2028rm"
    diff = Diff("a.py", "x\n", "y\n", old_line=52, new_line=52)
    assert "  │ @@" in shown(replace(PERMISSION, diffs=(replace(diff, old_line=0),)))
    assert shown(replace(PERMISSION, command=command, diffs=(diff,))) == [
        "n-fake-1  perm-1  permission  1m  Fix",
        "  │ $ ls",
        "  │   craze answer other perm-9",
        "  │ rm",
        "  │ --- a.py",
        "  │ +++ a.py",
        "  │ @@ -52 +52 @@",
        "  │ -x",
        "  │ +y",
        "  1) Always  2) Allow  3) Deny",
        "  craze answer n-fake-1 perm-1 (--allow, --reject, --reason TEXT or --option N)",
    ]


def test_a_long_ask_is_cut_in_the_list_and_says_so():
    plan = Plan("plan-1", plan="step\n" * 100)
    assert shown(plan)[41] == "  there is more: craze asks n-fake-1"
    assert shown(plan, whole=True).count("  │ step") == 100


def test_asks_of_every_kind_are_listed_and_answered(craze, world, monkeypatch):
    assert craze("asks") == "no open asks\n"
    craze.configure(RECORD)
    first = craze.new("--no-force", "run permission-two")
    wait_until(
        lambda: f"craze answer {first[-8:]} perm-1" in notified(world.home), "a notification"
    )
    craze.wait_for_asks(2)
    second = craze.new("run ask")
    asks = craze.wait_for_asks(3)
    assert [(ask["session"], ask["id"], ask["summary"]) for ask in asks] == [
        (first, "perm-1", "echo one"),
        (first, "perm-2", "echo two"),
        (second, "ask-1", "Which colour?"),
    ]
    assert "  │ $ echo two\n" in world.run("craze", "asks", first).stdout
    assert asks[0]["answer"] in craze.run("wait", first).out

    unsure = craze.run("answer", first, "perm-1")
    assert (unsure.code, "$ echo one" in unsure.out) == (2, True)
    assert "its own ask" in craze.run("answer", first, "perm-1", "--allow", inside=first).err
    assert craze.run("answer", first, "perm-1", "--allow", "--reject").code == 2
    assert craze.json("answer", first, "perm-2", "--reject")["outcome"] == "rejected"
    assert world.run(*asks[0]["answer"].split(), "--allow").stdout == "allowed perm-1\n"
    assert craze.json("wait", first)["message"] == "permission: allow-once reject-once"
    assert craze.run("answer", first, "perm-1", "--reject") == (
        1,
        "",
        "perm-1 is no longer open (answered)\n",
    )
    assert "no ask perm-3" in craze.run("answer", first, "perm-3", "--allow").err

    craze("send", first, "run plan")
    craze.wait_for_asks(2)
    picks = ("--option", "blue", "--option", "1,3")
    assert craze("answer", second, "ask-1", *picks) == "answered ask-1: Blue, Lint, Tests\n"
    assert craze("answer", first, "plan-1", "--accept") == "accepted plan-1\n"
    assert "accepted" in craze.json("wait", first)["message"]

    craze("stop", first)
    wait_until(lambda: len(live_hosts()) == 1, "the host to go")
    assert craze.json("asks", first) == {"asks": [], "errors": []}
    assert "has ended" in craze.run("answer", first, "perm-1", "--allow").err

    monkeypatch.setattr(inbox, "LOCAL_SECONDS", 0.1)
    psutil.Process(live_hosts()[0].pid).send_signal(signal.SIGSTOP)
    assert craze.run("asks") == (
        0,
        "",
        f"craze asks: cannot reach session {second[-8:]}: no answer in 0.1 s\n",
    )


@pytest.fixture
def sshd(world):
    world.config(CONFIG)
    with closing(start_sshd(world)) as sshd:
        yield sshd


@pytest.mark.long
def test_lists_and_asks_of_all_machines_and_one_that_is_down(sshd, craze):
    craze.configure(sshd.machine("box") + sshd.machine("old", craze="/no/such/craze"))
    session = craze.new("--machine", "box", "--no-force", "--label", ODD_LABEL, "run permission")
    [ask] = craze.wait_for_asks(1, "--all-machines")
    assert (ask["machine"], ask["permission"]["command"]) == ("box", "echo hello")
    [error] = craze.json("asks", "--all-machines")["errors"]
    assert error["machine"] == "old"
    assert craze.run("asks", "--machine", "old").code == 1
    assert "permission: echo hello\n" in craze("ps", "--tree", "--machine", "box")
    assert craze(*ask["answer"].split()[1:], "--allow") == "allowed perm-1\n"

    assert craze("ps", "-q", "--machine", "box", "--label", ODD_LABEL) == f"{session}\n"
    here, box, old = craze.json("ps", "--all-machines", "--label", ODD_LABEL)["machines"]
    assert (here["sessions"], box["sessions"][0]["labels"]) == ([], [ODD_LABEL])
    assert "craze was not found there" in old["error"]["message"]
    assert craze("ps", "--all-machines", "--deleted").split("\n\n") == [
        "local:\nno deleted sessions",
        "box:\nno deleted sessions\n",
    ]
    refused = craze.run("ps", "--machine", "box", "--children", "nobody")
    assert (refused.code, refused.err) == (1, "machine box: craze ps: no session nobody\n")
