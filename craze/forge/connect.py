"""From an address and a token to a client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from craze.forge import github
from craze.forge.address import Address
from craze.forge.api import ForgeApi
from craze.forge.client import Forge
from craze.forge.gitea import Gitea
from craze.forge.transport import new_client


@asynccontextmanager
async def open_forge(address: Address, token: str) -> AsyncIterator[Forge]:
    is_github = address.kind == "github"
    headers = {"authorization": f"Bearer {token}", **(github.HEADERS if is_github else {})}
    client = new_client(address.url, headers)
    try:
        api = ForgeApi(client, address.api, token, links=is_github)
        yield github.GitHub(address, api) if is_github else Gitea(address, api)
    finally:
        with trio.move_on_after(1, shield=True):
            await client.aclose()
