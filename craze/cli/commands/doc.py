"""`craze doc`: list and write the pages of the connected repository's wiki."""

from typing import Annotated

from cyclopts import App, Parameter

from craze.cli.flags.forge import NO_FORGE_FLAGS, TEXT, ForgeFlags, Title, text_of
from craze.cli.output.table import aligned
from craze.runner.forge_tools import requests as rq
from craze.system.terminal_text import row_text

doc = App(name="doc", version_flags=())


@doc.command(name="list", sort_key=1)
async def list_docs(*, flags: ForgeFlags = NO_FORGE_FLAGS) -> None:
    """List the pages. With --json, each comes with its content."""
    await flags.show(rq.ListDocs(), rq.Docs, _table)


@doc.command(sort_key=2)
async def create(
    *, title: Title, content: Annotated[str, TEXT], flags: ForgeFlags = NO_FORGE_FLAGS
) -> None:
    """Add a page."""
    await flags.show(rq.CreateDoc(title, await text_of(content)), rq.Doc, _line)


@doc.command(sort_key=3)
async def update(
    page: Annotated[str, Parameter(help="The page's id.")],
    /,
    *,
    expected_version: Annotated[int, Parameter(help="The version that you read.", metavar="N")],
    content: Annotated[str, TEXT],
    summary: Annotated[str, Parameter(help="What changed.", metavar="TEXT")] = "",
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Replace a page's content, unless somebody else has changed it."""
    request = rq.UpdateDoc(page, expected_version, await text_of(content), summary)
    await flags.show(request, rq.Doc, _line)


def _table(listed: rq.Docs) -> str:
    rows = [(row_text(each.id), str(each.version), row_text(each.title)) for each in listed.docs]
    return aligned([("ID", "VERSION", "TITLE"), *rows]) if rows else "no pages\n"


def _line(page: rq.Doc) -> str:
    return f"{page.id} is at version {page.version}  {page.url}\n"
