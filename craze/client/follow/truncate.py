"""`--max-message`: one budget of characters for the message and then the plan."""

from dataclasses import replace

from craze.client.follow.results import FollowedSession, Result
from craze.client.follow.text import plain_result
from craze.errors import Failure
from craze.store.full_results import save_result
from protocol.frozen import frozen


@frozen
class Shortened:
    result: Result
    mark: str = ""
    """What closes the plain text, if it was cut."""
    trouble: str = ""
    """Why the full result could not be saved."""


def within(result: Result, characters: int) -> Result:
    message = result.message and result.message[:characters]
    room = characters - len(message or "")
    plan = result.plan
    if len(plan) > room:
        plan = plan[: room + 1].rpartition("\n")[0] or plan[:room]
    return replace(result, message=message, plan=plan)


def shorten(result: Result, subject: FollowedSession, characters: int | None) -> Shortened:
    """If anything is cut, the whole goes to a file."""
    if characters is None or (cut := within(result, characters)) == result:
        return Shortened(result)
    try:
        whole = plain_result(result, subject)
        path = save_result(subject.session, subject.incarnation, result.turn or result.row, whole)
    except Failure as failure:
        trouble = f"the full result could not be saved: {failure}"
        return Shortened(cut, f"[… cut: {trouble}]", trouble)
    return Shortened(replace(cut, message_file=str(path)), f"[… cut: full result in {path}]")
