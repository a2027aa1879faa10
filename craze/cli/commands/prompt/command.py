"""`craze prompt`: run one prompt and its follow-ups, in a session that ends with the command."""

import errno
import os
from dataclasses import replace
from typing import Annotated, Literal

from cyclopts import Parameter

from craze.cli.commands.prompt.run import OutputFormat, PromptJob, Reported, run_job
from craze.cli.commands.prompt.text_output import TextOutput
from craze.cli.flags.launch import NO_SESSION_FLAGS, SessionFlags
from craze.cli.resolved_flags import resolve_flags
from craze.cli.stderr import say
from craze.errors import Failure, UsageError
from craze.store.callers import require_no_limit
from craze.system.files import decode_text, os_error_text, strict_text
from craze.system.stdio import STDIN, STDOUT, read_all, write_stdout
from protocol.control import limits
from protocol.text import size

Text = Annotated[str | None, Parameter(help="The prompt. Without it, stdin is read.")]
FollowUps = Annotated[
    tuple[str, ...], Parameter(help="A prompt to queue behind it. Repeatable.", metavar="TEXT")
]
Decisions = Annotated[
    tuple[Literal["allow-once", "reject-once"], ...],
    Parameter(help="The answer to the next permission request. Repeatable.", metavar="D"),
]


async def prompt(
    text: Text = None,
    /,
    *,
    json: Annotated[bool, Parameter(help="Print each event as a line of JSON.")] = False,
    follow_up: FollowUps = (),
    permission_decision: Decisions = (),
    session: SessionFlags = NO_SESSION_FLAGS,
) -> None:
    resolved = resolve_flags(session)
    request = replace(
        resolved.new_request(), remember_provider=resolved.remembers(resolved.spec.provider)
    )
    output = _output(json)
    try:
        _check_follow_ups(follow_up)
        if "allow-once" in permission_decision:
            require_no_limit("allow a permission")
        first = await _read_stdin() if text in (None, "-") else text
        if not (first and first.strip()):
            raise UsageError("no prompt: pass it as an argument, or on stdin")
        resolved.warn("craze prompt")
        job = PromptJob(request, resolved.config, first, follow_up, permission_decision)
        await run_job(job, output)
    except Failure as failure:
        if not isinstance(failure, UsageError | Reported):
            await write_stdout(output.own_error(str(failure)))
        raise


def _output(json: bool) -> OutputFormat:
    if not json:
        return TextOutput(for_terminal=os.isatty(STDOUT))
    from craze.cli.commands.prompt.json_output import JsonOutput

    return JsonOutput()


def _check_follow_ups(texts: tuple[str, ...]) -> None:
    """Refuse what the queue would refuse, before the agent is started for nothing."""
    if not all(text.strip() for text in texts):
        raise UsageError("--follow-up needs some text")
    if len(texts) > limits.QUEUE_ROWS:
        raise Failure(f"the queue holds at most {limits.QUEUE_ROWS} follow-ups")
    if any(size(text) > limits.QUEUED_TEXT for text in texts):
        raise Failure(f"a follow-up is at most {limits.QUEUED_TEXT >> 10} KiB")


async def _read_stdin() -> str:
    if os.isatty(STDIN):
        return ""
    try:
        return _decoded(await read_all(limit=limits.INBOUND_LINE)).strip("\n")
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise Failure(f"a prompt is at most {limits.INBOUND_LINE >> 20} MiB") from None
        raise Failure(f"cannot read stdin: {os_error_text(error)}") from None


def _decoded(data: bytes) -> str:
    """Decode stdin. A piped log or diff with a stray byte is still sent, with a warning."""
    if (text := strict_text(data)) is not None:
        return text
    if "\0" in (text := decode_text(data)):
        raise UsageError("the prompt is not UTF-8 text; save it as UTF-8")
    say("stdin has bytes that are not UTF-8; each is sent as U+FFFD", "craze prompt")
    return text
