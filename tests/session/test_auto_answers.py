from dataclasses import replace

import pytest

from actors import Reply
from craze.agents.interface import AskOpened
from craze.session.auto_answers import automatic_answer, modes_on_offer
from protocol.control.asks import (
    Answer,
    Permission,
    PermissionOption,
    Plan,
    Question,
    QuestionItem,
    QuestionOption,
)
from protocol.control.launch import PERMISSIONS, LaunchSpec
from protocol.control.settings import Mode
from tests.support.scripted_agent import ALLOW_OR_DENY

CHANGE = AskOpened(Permission(options=ALLOW_OR_DENY), Reply())
READ = replace(CHANGE, only_reads=True)
PLAN = AskOpened(Plan(), Reply())
OPTIONS = (QuestionOption("yes"), QuestionOption("no"))
QUESTION = AskOpened(
    Question(questions=(QuestionItem("tabs", options=OPTIONS), QuestionItem("sure"))), Reply()
)
ALLOWED, REJECTED, LEFT = Answer(option_id="allow"), Answer(option_id="deny"), "left to a person"
FIRST_OPTIONS = Answer(answers={"tabs": ("yes",), "sure": ("",)})
ACCEPTED, RETURNED = Answer(accept=True), "ends the turn"


def outcomes(opened, spec):
    """When attended, when unattended, and in `craze prompt`."""
    ways = [(spec, False), (replace(spec, unattended=True), False), (spec, True)]
    decided = [
        automatic_answer(opened, each, one_shot=one_shot, mode_is_held=spec.mode in ("plan", "ask"))
        for each, one_shot in ways
    ]
    return [LEFT if not each else RETURNED if each.ends_turn else each.answer for each in decided]


@pytest.mark.parametrize(
    ("opened", "spec", "expected"),
    [
        (CHANGE, LaunchSpec(), [ALLOWED] * 3),
        (CHANGE, LaunchSpec(permission_mode="prompt"), [LEFT] * 3),
        (CHANGE, LaunchSpec(profile="standard"), [LEFT] * 3),
        (CHANGE, LaunchSpec(mode="plan"), [LEFT, REJECTED, LEFT]),
        (CHANGE, LaunchSpec(mode="plan", profile="full"), [LEFT, REJECTED, LEFT]),
        (CHANGE, LaunchSpec(mode="plan", permission_mode="prompt"), [LEFT] * 3),
        (CHANGE, LaunchSpec(mode="ask"), [REJECTED] * 3),
        (CHANGE, LaunchSpec(profile="read-only"), [REJECTED] * 3),
        (CHANGE, LaunchSpec(profile="read-only", permission_mode="bypass"), [REJECTED] * 3),
        (READ, LaunchSpec(mode="plan"), [ALLOWED] * 3),
        (READ, LaunchSpec(mode="ask"), [ALLOWED] * 3),
        (READ, LaunchSpec(profile="read-only"), [ALLOWED] * 3),
        (READ, LaunchSpec(permission_mode="prompt"), [LEFT] * 3),
        (QUESTION, LaunchSpec(), [LEFT, FIRST_OPTIONS, FIRST_OPTIONS]),
        (PLAN, LaunchSpec(), [LEFT, RETURNED, ACCEPTED]),
        (PLAN, LaunchSpec(mode="plan"), [LEFT, RETURNED, RETURNED]),
        (PLAN, LaunchSpec(mode="ask"), [LEFT, RETURNED, RETURNED]),
        (PLAN, LaunchSpec(profile="read-only"), [LEFT, RETURNED, RETURNED]),
    ],
)
def test_what_craze_answers_itself(opened, spec, expected):
    assert outcomes(opened, spec) == expected


@pytest.mark.parametrize(
    ("options", "answer"),
    [(ALLOW_OR_DENY[:1], Answer(option_id="always")), (ALLOW_OR_DENY[2:], None)],
)
def test_always_is_chosen_only_where_once_is_not_offered(options, answer):
    assert outcomes(AskOpened(Permission(options=options), Reply()), LaunchSpec())[0] == answer


def test_a_refusal_never_picks_never():
    ask = Permission(options=(PermissionOption("never", "Never", "reject_always"),))
    assert outcomes(AskOpened(ask, Reply()), LaunchSpec(mode="ask")) == [None] * 3


@pytest.mark.parametrize("name", PERMISSIONS)
def test_permissions_replace_whatever_the_flags_said(name):
    flags = LaunchSpec(profile="read-only", permission_mode="prompt")
    assert flags.with_permissions(name).permissions == name


def test_no_mode_promises_to_ask_where_craze_answers():
    asking = Mode("default", "Manual", "Always ask before making changes")
    others = (Mode("ask", "Ask", "Read and answer"), Mode("agent", "Agent", "Makes changes"))
    assert modes_on_offer((asking, Mode("read-only", "Read only"), *others), LaunchSpec()) == (
        Mode("default", "default", "craze allows all that the agent asks"),
        *others,
    )
    assert modes_on_offer((asking,), LaunchSpec(permission_mode="prompt")) == (asking,)
