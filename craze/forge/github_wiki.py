"""A GitHub wiki. It has no API, so its pages are read and written as files of a git repository."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from craze.forge.address import ForgeAddress
from craze.forge.errors import Missing, Rejected, Revoked, Unavailable
from craze.forge.git_remote import GitRemote, RefUpdate
from craze.forge.types import WikiPage
from craze.workspace.git import Git
from protocol.frozen import frozen

_MARKUP = re.compile(
    r"\.(md|markdown|asciidoc|adoc|creole|mediawiki|wiki|org|pod|rdoc|rest|rst|textile)\Z"
)
_BAD_TITLE = re.compile(r'^\.|[\\/:*?"<>|\x00-\x1f]')
_FILE_NAME_BYTES = 255
_HYPHEN = "\u2010"
"""What a title's hyphen becomes in a file's name, where `-` stands for a space."""


@frozen
class WikiClone:
    """The wiki as it was when it was fetched. `pages` are by their files' paths."""

    address: ForgeAddress
    remote: GitRemote
    branch: str
    tip: str
    pages: dict[str, WikiPage]

    def path_of(self, page_id: str) -> str:
        for path, page in self.pages.items():
            if page.id == page_id:
                return path
        raise Missing("the wiki has no such page")

    async def write(
        self, old: WikiPage | None, title: str, content: str, why: str, login: str
    ) -> WikiPage:
        """Commit one page and push it. The push fails if anybody else has pushed meanwhile."""
        if not self.tip:
            first = f"save a first page at {self.address.web}/wiki"
            raise Missing(f"GitHub has no repository for this wiki yet: turn it on, and {first}")
        path = self.path_of(old.id) if old else self._new_path(title.strip())
        if old and self.pages[path].version != old.version:
            raise Rejected("the page has just been changed: read it again")
        if old and old.content == content:
            return old
        message = why.strip() or f"{'Update' if old else 'Create'} {title}"
        commit = await self._commit(path, content, message, login)
        await self.remote.push(RefUpdate(commit, self.branch))
        return _page(self.address, path, old.version + 1 if old else 1, content)

    def _new_path(self, title: str) -> str:
        path = title.replace("-", _HYPHEN).replace(" ", "-") + ".md"
        if _BAD_TITLE.search(title):
            raise Rejected('a title on GitHub has no dot first, and none of \\ / : * ? " < > |')
        if len(path.encode()) > _FILE_NAME_BYTES:
            raise Rejected("the title is too long for a file's name")
        taken = {page.title.casefold() for page in self.pages.values()}
        if _title_of(path).casefold() in taken:
            raise Rejected("the wiki has a page with that title already")
        return path

    async def _commit(self, path: str, content: str, message: str, login: str) -> str:
        email = f"{login}@users.noreply.github.com"
        git = self.remote.git.with_settings({"user.name": login, "user.email": email})
        blob = (await git.run("hash-object", "-w", "--stdin", stdin=content.encode())).decode()
        await git.run("read-tree", self.tip)
        await git.run("update-index", "--add", "--cacheinfo", f"100644,{blob.strip()},{path}")
        tree = await git.line("write-tree")
        words = "commit-tree", "--no-gpg-sign", "-p", self.tip, tree
        return (await git.run(*words, stdin=message.encode())).decode().strip()


@asynccontextmanager
async def open_wiki(address: ForgeAddress, token: str) -> AsyncIterator[WikiClone]:
    """Fetch the wiki into a temporary folder. One that has never had a page is empty."""
    with tempfile.TemporaryDirectory(prefix="craze-wiki-") as folder:
        git = Git(Path(folder))
        await git.run("init", "--quiet", "--bare", "--template=")
        remote = GitRemote(git, replace(address, repository=f"{address.repository}.wiki"), token)
        try:
            branch = await _default_branch(remote)
            tip = branch and await remote.fetch_ref(branch)
            pages = await _read_pages(git, address, tip) if tip else {}
            yield WikiClone(address, remote, branch, tip, pages)
        except Revoked:  # The token may be good for all else, so this must not stop a runner.
            raise Rejected("GitHub does not let this token use the wiki") from None


async def _default_branch(remote: GitRemote) -> str:
    try:
        return await remote.default_ref()
    except Unavailable as failure:
        if str(failure).endswith("' not found"):
            return ""
        raise


async def _read_pages(git: Git, address: ForgeAddress, tip: str) -> dict[str, WikiPage]:
    blobs = {}
    for entry in map(os.fsdecode, await git.paths("ls-tree", "-r", "-z", tip)):
        mode, _, blob, path = entry.replace("\t", " ", 1).split(" ", 3)
        if mode.startswith("100") and _MARKUP.search(path):
            blobs[path] = blob
    changed = await git.paths("log", "-z", "-c", "--format=", "--name-only", "--no-renames", tip)
    versions = Counter(map(os.fsdecode, changed))
    batch = BytesIO(await git.run("cat-file", "--batch", stdin="\n".join(blobs.values()).encode()))
    pages = {}
    for path in blobs:
        content = batch.read(int(batch.readline().split()[2]) + 1)[:-1]
        pages[path] = _page(address, path, versions[path], content.decode("utf-8", "replace"))
    return pages


def _page(address: ForgeAddress, path: str, version: int, content: str) -> WikiPage:
    return WikiPage(
        id=path.removesuffix(".md"),
        title=_title_of(path),
        version=version,
        content=content,
        url=f"{address.web}/wiki/{quote(os.fsencode(PurePosixPath(path).stem))}",
    )


def _title_of(path: str) -> str:
    return PurePosixPath(path).stem.replace("-", " ").replace(_HYPHEN, "-")
