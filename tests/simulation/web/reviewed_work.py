"""A model of the work under review: one new file that the agent keeps editing, and its landings.

It stands in for git, and for `land` and `open_pull_request`. The file itself is real.
"""

import math
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

import trio

from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.metadata_rules import SessionMetadata
from craze.store.reviews import LastLook
from craze.tasks import comment_places, comments, review
from craze.tasks.land import LandResult
from craze.tasks.previews import LandingPreview
from craze.tasks.pull_request import PullResult
from craze.tasks.session_diff import SessionDiff
from craze.web.screens import review as screen
from craze.workspace.diffs.patch import parse_patch

PATH = "basket.txt"
_IDS = {"session": "session-1", "short": "session-1", "target": "main"}


@dataclass
class Finishing:
    """A landing or a pull request that has begun."""

    name: str
    """A landing's commit message, or `pull`."""
    began_at: float
    ended_at: float = math.inf
    report: str = ""
    """Words that a true report of it has. One that was cancelled has none."""


class ReviewedWork:
    def __init__(self, rng, folder):
        self._rng, self._file = rng, folder / PATH
        self.session = KnownSession("session-1", "cursor", str(folder), SessionMetadata())
        self.finishings, self._versions, self._replaced_at = [], [], {}
        self._write([rng.name("code-") for _ in range(3)])

    def edit(self):
        """Add a line, or replace one."""
        lines, at = [*self._versions[-1]], self._rng.randrange(3)
        self._replaced_at[self._versions[-1]] = trio.current_time()
        lines[at : at + self._rng.randrange(2)] = [self._rng.name("code-")]
        self._write(lines)

    def was_current(self, lines, at):
        return self._replaced_at.get(lines, math.inf) >= at

    @property
    def lines(self):
        return self._versions[-1]

    def _write(self, lines):
        self._versions.append(tuple(lines))
        self._file.write_bytes(self._content(len(self._versions)))

    def _content(self, blob):
        return "".join(f"{line}\n" for line in self._versions[int(blob) - 1]).encode()

    @contextmanager
    def standing_in(self, locator):
        names_by_module = {
            review: ["read_diff"],
            comments: ["shown_sides"],
            comment_places: ["shown_contents"],
            screen: ["find_with_work", "preview_landing", "preview_pull_request"],
        }
        names_by_module[screen] += ["land", "open_pull_request"]
        with ExitStack() as patches:
            patches.enter_context(patch.object(comments, "locator_of", lambda _: locator))
            for module, names in names_by_module.items():
                for name in names:
                    patches.enter_context(patch.object(module, name, getattr(self, name)))
            yield

    async def find_with_work(self, wanted, machine):
        return self.session

    async def read_diff(self, session_id, scope, keeps_files):
        await trio.sleep(self._rng.choice([0, 0, 0.3]))
        blob, added = str(len(self._versions)), "".join(f"+{line}\n" for line in self.lines)
        header = f"diff --git a/{PATH} b/{PATH}\nnew file mode 100644\n"
        [file] = parse_patch(f"{header}@@ -0,0 +1,{len(self.lines)} @@\n{added}")
        facts = {"branch": "work", "target": "main", "base": "", "turns": (), "notice": ""}
        diff = SessionDiff(session=session_id, files=(replace(file, new_blob=blob),), **facts)
        return diff, LastLook("", blob)

    async def shown_sides(self, session_id, scope, file):
        return None, self._content(file.new_blob)

    async def shown_contents(self, session_id, scope, blob_ids):
        return [*map(self._content, blob_ids)]

    async def preview_landing(self, session):
        return LandingPreview("main", ("work → main",), "Work", "")

    async def preview_pull_request(self, session):
        return ("work → main",)

    async def land(self, session, options, report):
        mark = self._rng.name("c")
        good = LandResult(status="landed", commit=mark, **_IDS)
        bad = LandResult(status="not_landed", reason="conflict", error=mark, **_IDS)
        return await self._finish(options.message, report, mark, good, bad)

    async def open_pull_request(self, session, report, draft):
        mark = self._rng.name("https://forge.example/")
        good = PullResult(status="opened", number=1, url=mark, **_IDS)
        bad = PullResult(status="not_opened", reason="conflict", error=mark, **_IDS)
        return await self._finish("pull", report, mark, good, bad)

    async def _finish(self, name, report, mark, good, bad):
        self.finishings.append(finishing := Finishing(name, trio.current_time()))
        try:
            report("committing")
            await trio.sleep(self._rng.choice([0, 1, 5]))
        finally:
            finishing.ended_at = trio.current_time()
        result = self._rng.choice([good, good, bad, None])
        finishing.report = f"{'good' if result is good else 'bad'} {mark}"
        if result is None:
            raise Failure(f"the disk is full: {mark}")
        return result
