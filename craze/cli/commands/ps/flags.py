"""The flags of `craze ps` and `craze ls` that ask for more than the hub's roster holds."""

from dataclasses import dataclass, fields, replace
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.checks import exclusive, flag_name
from craze.errors import UsageError


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DetailFlags:
    """With any of these, `details.py` makes the listing."""

    all: Annotated[bool, Parameter(help="List running and saved sessions.")] = False
    deleted: Annotated[bool, Parameter(help="List the deleted sessions.")] = False
    label: Annotated[
        tuple[str, ...], Parameter(help="Only those with this label. Repeatable.", metavar="LABEL")
    ] = ()
    repo: Annotated[str | None, Parameter(help="Only this repository.", metavar="NAME|PATH")] = None
    children: Annotated[str | None, Parameter(help="Only its descendants.", metavar="ID")] = None
    starred: Annotated[bool, Parameter(help="Only the starred.")] = False
    tree: Annotated[bool, Parameter(help="Put children under their parents.")] = False
    wide: Annotated[bool, Parameter(help="Add the next step, git, CI, tokens and more.")] = False
    tokens: Annotated[bool, Parameter(help="Show tokens and cost.")] = False
    quiet: Annotated[bool, Parameter(name=["--quiet", "-q"], help="Print only ids.")] = False
    summary_width: Annotated[
        int | None, Parameter(help="Cut summaries here (default: 40).", metavar="N")
    ] = None
    full_summary: Annotated[bool, Parameter(help="Do not cut summaries.")] = False

    def words(self) -> list[str]:
        """Return the flags that were given, as words of a command line."""
        words = []
        for field in fields(self):
            flag, given = flag_name(field.name), getattr(self, field.name)
            if given is not field.default:
                values = given if isinstance(given, tuple) else (given,)
                words += [flag if value is True else f"{flag}={value}" for value in values]
        return words


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ListFlags(DetailFlags):
    """The flags of `craze ls`."""

    all: Annotated[bool, Parameter(help="List running and saved sessions (the default).")] = False
    tree: Annotated[bool, Parameter(help="Put children under their parents (the default).")] = False
    flat: Annotated[bool, Parameter(help="Order by repository and title, with no tree.")] = False

    def with_defaults(self, *, saved: bool, json: bool) -> "ListFlags":
        """Spell out what `ls` does unasked. Raises `UsageError`."""
        exclusive(tree=self.tree, flat=self.flat)
        everything = self.all or not (saved or self.deleted)
        return replace(self, all=everything, tree=not self.flat, quiet=self.quiet and not json)


def check_flags(flags: DetailFlags, *, saved: bool, json: bool, all_machines: bool) -> None:
    exclusive(saved=saved, all=flags.all, deleted=flags.deleted)
    exclusive(wide=flags.wide, tokens=flags.tokens, quiet=flags.quiet)
    exclusive(quiet=flags.quiet, json=json)
    exclusive(quiet=flags.quiet, all_machines=all_machines)
    exclusive(children=flags.children is not None, all_machines=all_machines)
    exclusive(summary_width=flags.summary_width is not None, full_summary=flags.full_summary)
    if flags.summary_width is not None and flags.summary_width < 1:
        raise UsageError("--summary-width must be at least 1")
