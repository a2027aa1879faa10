import pytest

from craze.session.answers import Automatic, answerable, automatic, fits
from protocol.control.asks import Answer, Permission, Plan, Question, QuestionItem, QuestionOption
from protocol.control.launch import LaunchSpec
from tests.support.scripted_agent import ALLOW_OR_DENY

PERMISSION = Permission(options=ALLOW_OR_DENY)
QUESTION = answerable(
    Question(
        questions=(
            QuestionItem("tabs", options=(QuestionOption("yes"), QuestionOption("no"))),
            QuestionItem("sure"),
        )
    )
)
FIRST_OPTIONS = Automatic(Answer(answers={"tabs": ("yes",), "sure": ("",)}))


@pytest.mark.parametrize(
    ("ask", "answer", "fitting"),
    [
        (PERMISSION, Answer(option_id="deny"), True),
        (PERMISSION, Answer(cancel=True), True),
        (PERMISSION, Answer(option_id="allow_once"), False),
        (PERMISSION, Answer(option_id="deny", cancel=True), False),
        (PERMISSION, Answer(accept=True), False),
        (PERMISSION, Answer(), False),
        (QUESTION, Answer(answers={"tabs": ("yes", "no")}), True),
        (QUESTION, Answer(answers={"tabs": None, "sure": ("",)}), True),
        (QUESTION, Answer(skip=True), True),
        (QUESTION, Answer(answers={"tabs": ("maybe",)}), False),
        (QUESTION, Answer(answers={"other": ()}), False),
        (QUESTION, Answer(cancel=True), False),
        (QUESTION, Answer(), False),
        (Question(), Answer(), True),
        (Plan(), Answer(accept=True), True),
        (Plan(), Answer(reject=True), True),
        (Plan(), Answer(accept=True, reject=True), False),
        (Plan(), Answer(skip=True), False),
    ],
)
def test_what_fits(ask, answer, fitting):
    assert fits(ask, answer) is fitting


@pytest.mark.parametrize(
    ("ask", "spec", "one_shot", "decision"),
    [
        (PERMISSION, LaunchSpec(), False, Automatic(Answer(option_id="allow"))),
        (
            Permission(options=ALLOW_OR_DENY[:1]),
            LaunchSpec(),
            False,
            Automatic(Answer(option_id="always")),
        ),
        (Permission(options=ALLOW_OR_DENY[2:]), LaunchSpec(), False, Automatic(None)),
        (PERMISSION, LaunchSpec(permission_mode="prompt", unattended=True), True, None),
        (PERMISSION, LaunchSpec(profile="standard"), False, None),
        (QUESTION, LaunchSpec(), False, None),
        (QUESTION, LaunchSpec(), True, FIRST_OPTIONS),
        (QUESTION, LaunchSpec(unattended=True), False, FIRST_OPTIONS),
        (Plan(), LaunchSpec(), False, None),
        (Plan(), LaunchSpec(), True, Automatic(Answer(accept=True))),
        (Plan(), LaunchSpec(unattended=True), False, Automatic(None, ends_turn=True)),
    ],
)
def test_what_craze_answers_itself(ask, spec, one_shot, decision):
    assert automatic(ask, spec, one_shot=one_shot, accept_plan=one_shot) == decision
