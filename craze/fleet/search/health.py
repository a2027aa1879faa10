"""The search index, for `craze doctor`."""

import trio

from craze.errors import Failure
from craze.fleet.doctor.findings import Checked, Finding
from craze.fleet.search.index import SEARCH, index_turn
from craze.system.units import counted

_NO_INDEX = Checked("no index yet: the first search builds it")


async def check_search() -> Checked:
    if not SEARCH.path.exists():
        return _NO_INDEX
    try:
        journals = await trio.to_thread.run_sync(_count_journals, abandon_on_cancel=True)
    except Failure as failure:
        fix = "remove it; the next search builds it again"
        return Checked("an index that cannot be used", [Finding(str(failure), fix, repair=_remove)])
    if not SEARCH.path.exists():  # It was an earlier release's.
        return _NO_INDEX
    return Checked(f"{counted(journals, 'journal')} in {SEARCH.path.stat().st_size / 1e6:,.1f} MB")


def _count_journals() -> int:
    with index_turn(trio.from_thread.check_cancelled), SEARCH.reading() as db:
        db.execute("SELECT rowid FROM trigrams WHERE trigrams MATCH 'the' LIMIT 1").fetchall()
        return len(db.execute("SELECT * FROM runs").fetchall())


async def _remove() -> None:
    def remove() -> None:
        with index_turn(trio.from_thread.check_cancelled):
            SEARCH.discard()

    await trio.to_thread.run_sync(remove)
