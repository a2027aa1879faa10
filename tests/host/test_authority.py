"""What one session may ask of another, and how large a family may grow."""

from contextlib import ExitStack

import pytest

from craze.host.family import MAX_DEPTH, MAX_RUNNING, check_size
from craze.host.index_row import RequestRefused
from craze.session.authority import Parties, objection
from craze.store.process_groups import GroupFile
from craze.store.session_metadata import save_parent_and_labels
from craze.store.session_rights import RightsFile
from protocol.control import commands
from protocol.control.asks import Answer, Permission, PermissionOption, Plan, Question
from protocol.control.results import Check
from protocol.control.rights import UNLIMITED, Rights
from protocol.control.settings import Setting
from protocol.control.workspace import Rewind, RunCheck

RIGHTS = {
    "free": UNLIMITED,
    "asking": Rights(level="asking"),
    "read-only": Rights(level="read-only"),
    "plan": Rights(mode="plan"),
    "ask": Rights(mode="ask"),
}
PERMISSION = Permission(
    options=(PermissionOption("y", kind="allow_once"), PermissionOption("n", kind="reject_once"))
)
CALLS = {
    "prompt": (commands.Prompt("queue", "hi"), None),
    "queue": (commands.QueueAdd("hi"), None),
    "stop": (commands.Stop(), None),
    "check": (RunCheck("make"), None),
    "checked prompt": (commands.Prompt("queue", "hi", check=Check("make")), None),
    "added check": (commands.AddCheck(Check("make"), "turn-1"), None),
    "unsent": (commands.Prompt("queue", from_row="u-1"), None),
    "rewind": (Rewind(1), None),
    "agent mode": (commands.Set(Setting("mode", "agent")), None),
    "plan mode": (commands.Set(Setting("mode", "plan")), None),
    "option": (commands.Set(Setting("config", "default", "collaboration_mode")), None),
    "bypass": (commands.SetPermissions("bypass"), None),
    "tighten": (commands.SetPermissions("read-only"), None),
    "allow": (commands.AnswerAsk("a", Answer(option_id="y")), PERMISSION),
    "reject": (commands.AnswerAsk("a", Answer(option_id="n")), PERMISSION),
    "accept": (commands.AnswerAsk("a", Answer(accept=True)), Plan()),
    "answer": (commands.AnswerAsk("a", Answer(skip=True)), Question()),
}


@pytest.mark.parametrize(
    ("caller", "call", "relation", "target", "refused"),
    [
        ("free", "prompt", "other", "free", ""),
        ("free", "check", "other", "asking", ""),
        ("free", "allow", "child", "asking", ""),
        ("free", "accept", "child", "plan", ""),
        ("free", "bypass", "child", "asking", ""),
        ("free", "tighten", "other", "free", ""),
        ("free", "allow", "other", "asking", "only its descendants' asks"),
        ("free", "answer", "self", "free", "its own ask"),
        ("free", "bypass", "other", "asking", "only its descendants' limits"),
        ("free", "agent mode", "other", "plan", "only its descendants' limits"),
        ("asking", "prompt", "other", "read-only", ""),
        ("asking", "prompt", "child", "free", "held to --no-force, and session target is not"),
        ("asking", "queue", "other", "free", "held to --no-force"),
        ("asking", "stop", "other", "free", "held to --no-force"),
        ("asking", "stop", "child", "free", ""),
        ("asking", "allow", "child", "asking", "cannot allow a permission"),
        ("asking", "reject", "child", "asking", ""),
        ("asking", "answer", "child", "asking", ""),
        ("asking", "check", "child", "asking", "cannot run a check"),
        ("asking", "checked prompt", "child", "asking", "cannot run a check"),
        ("asking", "added check", "self", "asking", "cannot run a check"),
        ("asking", "unsent", "self", "asking", "may have a check"),
        ("free", "unsent", "other", "asking", ""),
        ("asking", "bypass", "self", "asking", "cannot give session target more"),
        ("asking", "bypass", "child", "asking", "cannot give session target more"),
        ("read-only", "rewind", "self", "read-only", "cannot rewind files"),
        ("plan", "prompt", "other", "asking", "held to --plan"),
        ("plan", "prompt", "child", "ask", ""),
        ("plan", "accept", "child", "plan", "held to --plan"),
        ("plan", "allow", "child", "plan", "held to --plan"),
        ("plan", "agent mode", "self", "plan", "held to --plan"),
        ("plan", "option", "child", "plan", "held to --plan"),
        ("plan", "plan mode", "child", "ask", ""),
        ("ask", "plan mode", "self", "ask", "held to --ask"),
    ],
)
def test_what_a_session_may_ask(caller, call, relation, target, refused):
    parties = Parties(
        caller="target" if relation == "self" else "caller",
        limit=RIGHTS[caller],
        target="target",
        rights=RIGHTS[target],
        is_descendant=relation == "child",
    )
    why = objection(CALLS[call][0], parties, CALLS[call][1])
    assert (refused in (why or ""), bool(why)) == (True, bool(refused)), why


def test_a_session_neither_raises_a_budget_nor_gives_work_outside_its_own():
    free = {"caller": "caller", "limit": Rights(), "target": "target", "rights": Rights()}
    more = commands.AnswerAsk("ask-budget-1", Answer(answers={"budget": ("more",)}))
    assert "only a person" in objection(more, Parties(**free, is_descendant=True), Question())
    outside = Parties(**free, is_descendant=False, outside_budget="it is outside the budget")
    for call in (CALLS["prompt"][0], commands.Recover()):
        assert "outside the budget" in objection(call, outside)


def test_a_family_has_a_depth():
    for depth in range(1, MAX_DEPTH + 1):
        check_size(f"s{depth - 1}")
        save_parent_and_labels(f"s{depth}", f"s{depth - 1}", ())
    with pytest.raises(RequestRefused, match="only 8 deep"):
        check_size(f"s{MAX_DEPTH}")


def test_a_family_has_a_count_of_those_that_run(monkeypatch):
    assert MAX_RUNNING == 100
    monkeypatch.setattr("craze.host.family.MAX_RUNNING", 2)

    def running(name, parent):
        save_parent_and_labels(name, parent, ())
        return RightsFile(name, UNLIMITED, GroupFile("0" * 12)).published()

    with ExitStack() as stack:
        for name, parent in ("child", "root"), ("stranger", "other"):
            stack.enter_context(running(name, parent))
        with running("sibling", "root"), pytest.raises(RequestRefused, match="descendants running"):
            check_size("child")
        check_size("child")
