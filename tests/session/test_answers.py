import pytest

from craze.session.answers import answerable, fits
from protocol.control.asks import Answer, Permission, Plan, Question, QuestionItem, QuestionOption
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
