"""`ask_user_question`: questions that the user answers with a choice, or in their own words."""

from craze.agents.native.tools.call import Call
from craze.agents.native.tools.tool import Outcome, Tool, ToolError
from protocol.control.asks import Answer, Question, QuestionItem, QuestionOption, said_to
from protocol.frozen import frozen

QUESTIONS = 8
OPTIONS = 12


@frozen
class Choice:
    label: str
    description: str = ""


@frozen
class Asked:
    SNAKE_CASE = True
    question: str
    options: tuple[Choice, ...]
    header: str = ""
    multi_select: bool = False


@frozen
class QuestionArgs:
    questions: tuple[Asked, ...]


class AskUserQuestion(Tool[QuestionArgs]):
    name, arguments, kind = "ask_user_question", QuestionArgs, "other"
    parallel = False

    def title(self, args: QuestionArgs) -> str:
        return "Ask the user"

    async def run(self, args: QuestionArgs, call: Call) -> Outcome:
        if not 1 <= len(args.questions) <= QUESTIONS:
            raise ToolError(f"Ask 1 to {QUESTIONS} questions.")
        items = tuple(_item(number, asked) for number, asked in enumerate(args.questions, 1))
        answer = await call.ask(Question(title=args.questions[0].header, questions=items))
        if answer.reason:
            return Outcome(f"The user skipped the questions, and said:\n{answer.reason}")
        if not (answer.answers or answer.texts):
            return Outcome("The user did not answer. Use your judgement, and say what you assumed.")
        return Outcome("\n".join(_answered(item, answer) for item in items))


def _item(number: int, asked: Asked) -> QuestionItem:
    if not asked.question.strip() or not 1 <= len(asked.options) <= OPTIONS:
        raise ToolError(f"Question {number} needs its text and 1 to {OPTIONS} options.")
    options = tuple(
        QuestionOption(f"o{index}", choice.label, choice.description)
        for index, choice in enumerate(asked.options, 1)
    )
    return QuestionItem(f"q{number}", asked.question, options, asked.multi_select)


def _answered(item: QuestionItem, answer: Answer) -> str:
    said = "; ".join(said_to(item, answer.answers, answer.texts))
    return f"{item.prompt}\nAnswer: {said or '(none given)'}"
