"""Making a request: through the assignment's proxy, or else with the user's own connection."""

import os
from typing import TypeVar, cast

from craze.errors import Failure, UsageError
from craze.forge.address import is_loopback
from craze.forge.connect import open_forge
from craze.forge.errors import Unavailable
from craze.forge.profiles import load_profile
from craze.forge.transport import exchange, new_client
from craze.runner.forge_tools.handler import RequestHandler
from craze.runner.forge_tools.requests import Asks, Refused, Request, check_texts
from craze.store.paths import refuse_in_sandbox
from craze.system.environment import PROXY_BEARER_VARIABLE, PROXY_URL_VARIABLE
from protocol.codec import DecodeError, decode, encode

A = TypeVar("A")


async def ask(request: Asks[A], answer: type[A], profile_name: str) -> A:
    """Raises `Failure`."""
    check_texts(request)
    if url := os.environ.get(PROXY_URL_VARIABLE):
        return await _through_proxy(url, request, answer)
    refuse_in_sandbox()
    profile = load_profile(profile_name)
    async with open_forge(profile.address, profile.token) as forge:
        return cast(A, await RequestHandler(forge, profile).serve(cast(Request, request)))


async def _through_proxy(url: str, request: Asks[A], answer: type[A]) -> A:
    bearer = os.environ.get(PROXY_BEARER_VARIABLE, "")
    if not (is_loopback(url) and bearer.isascii() and bearer.isprintable()):
        raise Failure(f"{PROXY_URL_VARIABLE} and {PROXY_BEARER_VARIABLE} are not a runner's")
    async with new_client(url, {"authorization": f"Bearer {bearer}"}) as client:
        sent = client.build_request("POST", url + request.ROUTE, content=encode(request))
        try:
            reply = await exchange(client, sent)
            if reply.status == 200:
                return decode(answer, reply.body)
            refusal = decode(Refused, reply.body).error
        except (Unavailable, DecodeError) as error:
            raise Failure(f"this assignment's runner does not answer ({error})") from None
    raise (UsageError if reply.status == 400 else Failure)(refusal)
