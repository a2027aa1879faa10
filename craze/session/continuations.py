"""The prompts that tell an agent to go on with a turn. No I/O.

Each quotes the request, which the agent may not have kept, and none gives it as a new task.
"""

from collections.abc import Sequence

from craze.system.units import listed
from protocol.text import KIB, head, size, tail
from protocol.transcript.shell_context import strip

_QUOTED_BYTES = 32 * KIB
_FILES_NAMED = 50
_GO_ON = "Go on from where the work stands, and repeat nothing that is already done."


def after_limit(request: str) -> str:
    return _with_request(f"A usage limit stopped this work. {_GO_ON}", request)


def after_interruption(request: str, files: Sequence[str] = ()) -> str:
    changed = f" These files had changed by then: {listed(files, _FILES_NAMED)}." if files else ""
    return _with_request(
        "Your last turn was cut off, by a restart or a crash, and any command that was running has "
        f"been ended.{changed} Check what is half done. {_GO_ON}",
        request,
    )


def _with_request(text: str, request: str) -> str:
    if not (request := strip(request).strip()):
        return text
    if size(request) > _QUOTED_BYTES:
        request = f"{head(request, _QUOTED_BYTES // 2)}\n[…]\n{tail(request, _QUOTED_BYTES // 2)}"
    quoted = "\n".join(f"> {line}" for line in request.splitlines())
    return f"{text} The request that it belongs to was:\n\n{quoted}"
