"""Sends a request to the forge: through the proxy inside an assignment, or else directly."""

import os
from typing import TypeVar, cast

from craze.errors import Failure, UsageError
from craze.forge.api import REPLY_BYTES, REQUEST_SECONDS
from craze.forge.connect import open_forge
from craze.forge.profiles import load_profile
from craze.runner.forge_tools.handler import RequestHandler
from craze.runner.forge_tools.requests import ForgeRequest, Refused, Request, check_texts
from craze.store.paths import refuse_in_sandbox
from craze.system.environment import PROXY_BEARER_VARIABLE, PROXY_URL_VARIABLE
from craze.system.http import HttpClient, HttpFailed, is_loopback
from protocol.codec import DecodeError, decode, encode

A = TypeVar("A")


async def send_request(request: ForgeRequest[A], answer: type[A], profile_name: str) -> A:
    """Carry out `request`, and return its answer. Raises `Failure`."""
    check_texts(request)
    if url := os.environ.get(PROXY_URL_VARIABLE):
        return await _through_proxy(url, request, answer)
    refuse_in_sandbox()
    profile = load_profile(profile_name)
    async with open_forge(profile.address, profile.token) as forge:
        return cast(A, await RequestHandler(forge, profile).serve(cast(Request, request)))


async def _through_proxy(url: str, request: ForgeRequest[A], answer: type[A]) -> A:
    bearer = os.environ.get(PROXY_BEARER_VARIABLE, "")
    if not (is_loopback(url) and bearer.isascii() and bearer.isprintable()):
        raise Failure(f"{PROXY_URL_VARIABLE} and {PROXY_BEARER_VARIABLE} are not a runner's")
    url, headers = url + request.ROUTE, {"authorization": f"Bearer {bearer}"}
    async with HttpClient() as http:
        try:
            reply = await http.fetch(
                "POST", url, headers, encode(request), within=REQUEST_SECONDS, limit=REPLY_BYTES
            )
            if reply.status == 200:
                return decode(answer, reply.body)
            refusal = decode(Refused, reply.body).error
        except (HttpFailed, DecodeError) as error:
            raise Failure(f"this assignment's runner does not answer ({error})") from None
    raise (UsageError if reply.status == 400 else Failure)(refusal)
