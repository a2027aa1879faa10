"""Naming several sessions: by their ids, or by a label."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from craze.errors import UsageError

Ids = Annotated[str, Parameter(name="ID", help="Sessions' ids, titles or worktree names.")]
Labels = Annotated[
    tuple[str, ...],
    Parameter(
        name="--label", help="All with this label, in place of ids. Repeatable.", metavar="L"
    ),
]


def check_ids_or_labels(ids: Sequence[str], labels: Sequence[str]) -> None:
    if not (ids or labels):
        raise UsageError("ID is missing")
    if ids and labels:
        raise UsageError("give ids or --label, not both")
