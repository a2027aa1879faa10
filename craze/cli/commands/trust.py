"""`craze trust`: let a folder's own agent configuration run, or stop letting it."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from craze.agents.trust.review import describe, find_configuration, one_line
from craze.agents.trust.table import LOADERS
from craze.cli.flags.checks import exclusive, local_directory
from craze.cli.output.table import aligned
from craze.errors import UsageError
from craze.store.paths import display_path
from craze.system.stdio import write_stdout
from craze.workspace.repository import real_path
from craze.workspace.trust import decide, read_decisions, trust_folder

Directory = Annotated[
    str | None,
    Parameter(help="A repository, or a folder outside any. Default: this one.", metavar="DIR"),
]


async def trust(
    directory: Directory = None,
    /,
    *,
    list_: Annotated[bool, Parameter(name="--list", help="Show each folder's answer.")] = False,
    revoke: Annotated[bool, Parameter(help="Take the trust back.")] = False,
) -> None:
    exclusive(list=list_, revoke=revoke)
    if list_ and directory is not None:
        raise UsageError("--list takes no directory")
    await write_stdout(_listing() if list_ else _revoke(directory) if revoke else _grant(directory))


def _grant(directory: str | None) -> str:
    workspace = local_directory(directory)
    decide(folder := trust_folder(workspace), "trusted")
    lines = [f"trusted {_shown(folder)}"]
    for name, details in describe(workspace, find_configuration(workspace, LOADERS)):
        lines += [f"  {name}", *(f"    {detail}" for detail in details)]
    return "".join(f"{line}\n" for line in lines)


def _revoke(directory: str | None) -> str:
    """Take a folder's trust back.

    That works for a folder that is gone too, since something else could be put at its path.
    """
    is_listed = directory is not None and str(real_path(directory)) in read_decisions()
    folder = (
        real_path(directory)
        if directory and is_listed
        else trust_folder(local_directory(directory))
    )
    decide(folder, "declined")
    return f"{_shown(folder)} is not trusted; an agent that is running keeps what it has loaded\n"


def _listing() -> str:
    words = {"trusted": "trusted", "upgraded": "trusted", "declined": "untrusted"}
    rows = [
        (words[decision.answer], decision.at[:10], one_line(folder))
        for folder, decision in sorted(read_decisions().items())
    ]
    return aligned(rows)


def _shown(folder: Path) -> str:
    return one_line(display_path(folder))
