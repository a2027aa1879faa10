"""`craze rewind`: put a session's files back as they were before one of its turns."""

from typing import Annotated

from cyclopts import Parameter

from craze.cli.find_session import find_session
from craze.cli.flags.checks import exclusive
from craze.cli.flags.waiting import SessionId
from craze.cli.output.json_lines import Json, json_line
from craze.cli.session_command import failures_as_json
from craze.cli.stderr import say, say_line
from craze.errors import Failure, UsageError
from craze.system.ids import short_id
from craze.system.stdio import write_stdout
from craze.tasks.rewind import rewind_files
from craze.workspace.rewind_text import (
    failure_reason,
    left_rows,
    rewound_heading,
    rewound_rows,
    undo_hint,
)
from protocol.control.workspace import PreviewRewind, Rewind

Turn = Annotated[int | None, Parameter(help="Take back this turn and all later.", metavar="N")]


async def rewind(
    session: SessionId,
    /,
    *,
    turn: Turn = None,
    undo: Annotated[bool, Parameter(help="Take back the last rewind that still stands.")] = False,
    force: Annotated[
        bool, Parameter(help="Also over a merge, and where someone else may have changed a file.")
    ] = False,
    dry_run: Annotated[bool, Parameter(help="List every path, and change nothing.")] = False,
    json: Json = False,
) -> None:
    exclusive(turn=turn is not None, undo=undo)
    if not undo and (turn or 0) < 1:
        raise UsageError("give --turn N, counting from 1, or --undo; craze diff --stat lists turns")
    async with failures_as_json(json):
        found, call = find_session(session), Rewind(turn or 0, undo, force)
        if dry_run:
            from craze.workspace.checkpoints.review import preview_rewind

            rewound = await preview_rewind(found.session_id, PreviewRewind(turn or 0, undo, force))
        else:
            rewound = await rewind_files(found.session_id, call)
    lines = [rewound_heading(rewound, is_preview=dry_run), *rewound_rows(rewound)]
    if not dry_run:
        lines.append(undo_hint(rewound, f"craze rewind {short_id(found.session_id)} --undo"))
    await write_stdout(
        json_line(rewound) if json else "".join(f"{line}\n" for line in lines if line)
    )
    for row in left_rows(rewound):
        say_line(row)
    if rewound.notice:
        say(rewound.notice, "craze rewind")
    if fault := failure_reason(rewound):
        raise Failure(fault)
