"""The tools that wait for the user: `ask_user_question` and `exit_plan_mode`."""

from craze.agents.native.tools.call import RunningCall
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.tool import NativeTool
from craze.system.files import read_text
from craze.system.terminal_text import row_text
from protocol.control.asks import Answer, Plan, Question, QuestionItem, QuestionOption, said_to
from protocol.frozen import frozen
from protocol.text import KIB

QUESTIONS = 8
OPTIONS = 12


@frozen
class OptionArgs:
    label: str
    description: str = ""


@frozen
class QuestionArgs:
    SNAKE_CASE = True
    question: str
    options: tuple[OptionArgs, ...]
    header: str = ""
    multi_select: bool = False


@frozen
class AskUserArgs:
    questions: tuple[QuestionArgs, ...]


class AskUserQuestionTool(NativeTool[AskUserArgs]):
    """Asks questions that the user answers with a choice, or in their own words."""

    name, arguments, kind = "ask_user_question", AskUserArgs, "other"
    parallel = False

    def title(self, args: AskUserArgs) -> str:
        return "Ask the user"

    async def run(self, args: AskUserArgs, call: RunningCall) -> ToolOutcome:
        if not 1 <= len(args.questions) <= QUESTIONS:
            raise ToolError(f"Ask 1 to {QUESTIONS} questions.")
        items = tuple(_item(number, asked) for number, asked in enumerate(args.questions, 1))
        answer = await call.ask(Question(title=args.questions[0].header, questions=items))
        if answer.reason:
            return ToolOutcome(f"The user skipped the questions, and said:\n{answer.reason}")
        if not (answer.answers or answer.texts):
            return ToolOutcome(
                "The user did not answer. Use your judgement, and say what you assumed."
            )
        return ToolOutcome("\n".join(_answered(item, answer) for item in items))


def _item(number: int, asked: QuestionArgs) -> QuestionItem:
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


PLAN_BYTES = 256 * KIB


@frozen
class NoArgs:
    pass


class ExitPlanModeTool(NativeTool[NoArgs]):
    """Shows the plan file to the user, who accepts or rejects it."""

    name, arguments, kind = "exit_plan_mode", NoArgs, "switch_mode"
    parallel = False

    def title(self, args: NoArgs) -> str:
        return "Present the plan"

    async def run(self, args: NoArgs, call: RunningCall) -> ToolOutcome:
        path = call.caller.plan_file
        if call.caller.settings.mode != "plan" or path is None:
            raise ToolError("This tool works only in plan mode, and the session is not in it.")
        plan = call.env.redactor.text(read_text(path, PLAN_BYTES) if path.exists() else "")
        if not plan.strip():
            raise ToolError(f"The plan file is empty. Write the plan to {path} first.")
        answer = await call.ask(Plan(name=row_text(plan.lstrip("# \n"), 80), plan=plan))
        if answer.accept:
            return ToolOutcome(
                "The user accepted the plan. Wait to be told to start.", stop_reason="end_turn"
            )
        if answer.reason:
            return ToolOutcome(f"The user rejected the plan, and said:\n{answer.reason}")
        return ToolOutcome("The user rejected the plan. Find out why, or revise it.")
