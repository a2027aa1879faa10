"""The row that `--load` names, read from the index."""

from collections.abc import Container

from craze.store.index import rows_mentioning
from craze.store.index_rules import IndexRow
from craze.store.index_selection import NoSavedSession, row_to_load


def read_row_to_load(wanted: str, provider: str, known: Container[str]) -> IndexRow:
    """Raises `Failure`, which says so if the session was deleted."""
    try:
        return row_to_load(rows_mentioning(wanted), wanted, provider, known)
    except NoSavedSession as missing:
        from craze.store.session_metadata import deletion_advice  # It brings in SQLite.

        raise NoSavedSession(deletion_advice(wanted) or str(missing)) from None
