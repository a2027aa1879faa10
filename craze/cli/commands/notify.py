"""`craze notify`: show the user a notification."""

from typing import Annotated

from cyclopts import Parameter

from craze.cli.output.json_lines import Json, json_line
from craze.cli.stderr import say
from craze.client.notifications import send_notification
from craze.errors import Failure, UsageError
from craze.store.callers import own_session_id
from craze.store.config import load_config
from craze.system.desktop_notifications import Priority, UserNotification
from craze.system.stdio import write_stdout
from craze.system.terminal_text import strip_controls

_PRIORITY_HELP = "low, normal or high. High ignores quiet hours and the hourly limit."
_REFUSED = "a session may not notify, unless [notifications] has from_sessions = true"


async def notify(
    *words: Annotated[str, Parameter(name="MESSAGE", help="The message's words.")],
    title: Annotated[str, Parameter(help="The title. Default: craze.", metavar="TEXT")] = "craze",
    priority: Annotated[Priority, Parameter(help=_PRIORITY_HELP, metavar="LEVEL")] = "normal",
    json: Json = False,
) -> None:
    if not strip_controls(message := " ".join(words)).strip():
        raise UsageError("the message is empty")
    config, session = load_config(), own_session_id()
    if session and not config.notifications.from_sessions:
        raise Failure(_REFUSED)
    for problem in config.problems:
        say(problem, "craze notify")
    notification = UserNotification(title, message, priority, session, discreet=(title, message))
    try:
        reason = await send_notification(notification, config.notifications)
    except Failure as failure:
        if not json:
            raise
        reason = str(failure)
    if json:
        await write_stdout(json_line({"delivered": not reason, "reason": reason or ""}))
    elif reason:
        say(f"not shown: {reason}", "craze notify")
