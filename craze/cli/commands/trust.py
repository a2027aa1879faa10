"""`craze trust`: let a folder's own agent configuration run, or stop letting it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from craze.agents.trust.review import describe, find_configuration, one_line
from craze.agents.trust.table import LOADERS
from craze.cli.flags.checks import exclusive, local_directory
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import aligned
from craze.errors import UsageError
from craze.store.paths import display_path
from craze.system.stdio import write_stdout
from craze.workspace.repository import real_path
from craze.workspace.trust import decide, read_decisions, trust_folder
from protocol.frozen import frozen

Directory = Annotated[
    str | None,
    Parameter(help="A repository, or a folder outside any. Default: this one.", metavar="DIR"),
]


@frozen
class FolderTrust:
    directory: str
    trusted: bool
    at: str
    """When that was decided."""
    files: tuple[str, ...] = ()
    """After `craze trust`, the agent configuration that may now run."""


async def trust(
    directory: Directory = None,
    /,
    *,
    list_: Annotated[bool, Parameter(name="--list", help="Show each folder's answer.")] = False,
    revoke: Annotated[bool, Parameter(help="Take the trust back.")] = False,
    json: Json = False,
) -> None:
    exclusive(list=list_, revoke=revoke)
    if list_ and directory is not None:
        raise UsageError("--list takes no directory")
    if list_:
        await write_stdout(_listing(json=json))
    else:
        await write_stdout((_revoke if revoke else _grant)(directory, json=json))


def _grant(directory: str | None, *, json: bool) -> str:
    workspace = local_directory(directory)
    decide(folder := trust_folder(workspace), "trusted")
    findings = find_configuration(workspace, LOADERS)
    if json:
        return _decided(folder, tuple(str(each.path) for each in findings))
    lines = [f"trusted {_shown(folder)}"]
    for name, details in describe(workspace, findings):
        lines += [f"  {name}", *(f"    {detail}" for detail in details)]
    return "".join(f"{line}\n" for line in lines)


def _revoke(directory: str | None, *, json: bool) -> str:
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
    if json:
        return _decided(folder)
    return f"{_shown(folder)} is not trusted; an agent that is running keeps what it has loaded\n"


def _folders() -> list[FolderTrust]:
    return [
        FolderTrust(folder, decision.answer != "declined", decision.at)
        for folder, decision in sorted(read_decisions().items())
    ]


def _decided(folder: Path, files: tuple[str, ...] = ()) -> str:
    """The JSON of `--list`, with only this folder."""
    found = [replace(each, files=files) for each in _folders() if each.directory == str(folder)]
    return json_line({"folders": found})


def _listing(*, json: bool) -> str:
    folders = _folders()
    rows = [
        ("trusted" if each.trusted else "untrusted", each.at[:10], one_line(each.directory))
        for each in folders
    ]
    return json_line({"folders": folders}) if json else aligned(rows)


def _shown(folder: Path) -> str:
    return one_line(display_path(folder))
