"""A session's access to models: the table, the secrets to redact, and each model's stream."""

import math
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import trio

from craze.errors import Failure
from craze.llm.api.errors import USAGE_LIMIT
from craze.llm.api.exchange import exchange
from craze.llm.api.interface import ApiTarget
from craze.llm.api.messages import ModelError, ModelRequest, ModelStep, ModelStream, OnDeltas
from craze.llm.auth.account import Account
from craze.llm.auth.issuer import Issuer, StepFailed
from craze.llm.auth.renewal import working_tokens
from craze.llm.models import ollama
from craze.llm.models.account_lists import LISTING_PROVIDERS, read_list
from craze.llm.models.files import native_dir
from craze.llm.models.list_download import fetch_list
from craze.llm.models.model import ModelSpec, ModelVendor
from craze.llm.models.recent import RECENT, RecentModel, add_recent, with_newest
from craze.llm.models.table_loader import load_table
from craze.store.private_records import NotSaved
from craze.system.http import HttpClient
from craze.system.locks import LockFailed, take_lock
from craze.system.redaction import Redactor
from protocol.times import format_time

_RECENT_LOCK_SECONDS = 2


@asynccontextmanager
async def open_models(
    directory: Path | None = None, environ: Mapping[str, str] = os.environ
) -> AsyncIterator["Models"]:
    """Load the table, with no request yet. Raises `Failure` if the files cannot be used."""
    async with HttpClient() as http:
        yield Models(directory or native_dir(), environ, http)


class Models:
    """One session's model table, connections and ChatGPT tokens."""

    def __init__(self, directory: Path, environ: Mapping[str, str], http: HttpClient) -> None:
        self.directory = directory
        self.table = load_table(directory, environ)
        self._environ, self._http = environ, http
        self._account, self._issuer = Account(directory), Issuer(http, environ)
        self._secrets = frozenset[str]()
        self._usage_limit: tuple[ModelError, float] | None = None
        self._learn_secrets()

    def secrets(self) -> frozenset[str]:
        """Every key and token seen since the session opened. None is ever forgotten."""
        return self._secrets

    def reload(self) -> None:
        """Read the files again. A `Failure` keeps the old table."""
        self.table = load_table(self.directory, self._environ)
        self._learn_secrets()

    def user_turn(self) -> None:
        """Forget the ChatGPT plan's usage limit: only the user may retry before it resets."""
        self._usage_limit = None

    async def start(self, requested: str = "") -> ModelSpec:
        """Choose the model of a new session, first fetching the plan's list if it has none.

        Raises `Failure`.
        """
        plan = self.table.providers.get("chatgpt")
        wants_plan = not requested or requested.startswith("chatgpt/")
        problem = ""
        if wants_plan and plan and plan.has_credentials and not read_list(self.directory, plan):
            try:
                await self._fetch_list(plan)
            except StepFailed as error:  # Another provider may serve, or the model was named.
                problem = f"the ChatGPT plan's model list was not fetched: {error.why}"
            self.reload()
        try:
            return self.table.resolve(requested) if requested else self.table.start()
        except Failure as error:
            raise Failure(problem or str(error)) from None

    async def refresh_lists(self) -> None:
        """Download each account's list of models again if it is over a day old."""
        for provider in filter(None, map(self.table.providers.get, LISTING_PROVIDERS)):
            cached = read_list(self.directory, provider)
            if provider.has_credentials and not (cached and cached.is_fresh(time.time())):
                with suppress(Failure):  # Keep the old list. The next session tries again.
                    await self._fetch_list(provider)
                    self.reload()

    async def remember(self, model: ModelSpec, effort: str) -> None:
        """Make this the model of later sessions. If it cannot be saved, this session goes on."""
        newest = RecentModel(
            model=model.alias,
            provider=model.provider,
            wire_model=model.wire_model,
            effort=effort,
            at=format_time(time.time()),
        )
        self.table = replace(self.table, recent=with_newest(self.table.recent, newest))
        lock_path = self.directory / f"{RECENT}.lock"
        with (
            suppress(NotSaved, LockFailed),
            await take_lock(lock_path, within=_RECENT_LOCK_SECONDS),
        ):
            await trio.to_thread.run_sync(add_recent, self.directory, newest)

    async def served_window(self, model: ModelSpec) -> int:
        """The window of a server that would cut a longer request in silence, or else 0."""
        vendor = self.table.providers.get(model.provider)
        return await ollama.served_window(self._http, vendor, model.wire_model) if vendor else 0

    def stream(self, model: ModelSpec) -> ModelStream:
        """The stream for a model. It looks the key up at each request, so it sees a new one."""
        return partial(self._step, model)

    async def _fetch_list(self, provider: ModelVendor) -> None:
        key = await self._plan_token() if provider.signed_in else provider.key
        await fetch_list(self._http, self.directory, provider, key)

    async def _step(
        self, model: ModelSpec, request: ModelRequest, on_deltas: OnDeltas
    ) -> ModelStep:
        try:
            self.table.check(model)
        except Failure as error:
            raise ModelError(str(error), "auth") from None
        provider = self.table.providers[model.provider]
        if provider.signed_in:
            return await self._plan_step(_target(provider, model), request, on_deltas)
        return await self._send(_target(provider, model), request, on_deltas)

    async def _send(
        self, target: ApiTarget, request: ModelRequest, on_deltas: OnDeltas
    ) -> ModelStep:
        return await exchange(self._http, target, request, on_deltas, Redactor(self.secrets).text)

    async def _plan_step(
        self, target: ApiTarget, request: ModelRequest, on_deltas: OnDeltas
    ) -> ModelStep:
        """Make a request on the ChatGPT plan. After a 401, renew the token and try once more."""
        self._raise_if_limited()
        try:
            token = await self._plan_token()
            try:
                return await self._send(replace(target, key=token), request, on_deltas)
            except ModelError as error:
                if error.status != 401:
                    raise
            token = await self._plan_token(rejected=token)
            return await self._send(replace(target, key=token), request, on_deltas)
        except StepFailed as failure:
            raise _renewal_error(failure) from None
        except ModelError as error:
            if error.code == USAGE_LIMIT:
                wait = math.inf if error.resets_in is None else error.resets_in
                self._usage_limit = error, trio.current_time() + wait
            raise

    def _raise_if_limited(self) -> None:
        """Repeat the last usage-limit error, with no request, until the limit resets."""
        if self._usage_limit and (left := self._usage_limit[1] - trio.current_time()) > 0:
            error, resets_in = self._usage_limit[0], left if math.isfinite(left) else None
            raise ModelError(str(error), "quota", status=error.status, resets_in=resets_in)

    async def _plan_token(self, rejected: str = "") -> str:
        tokens = await working_tokens(self._account, self._issuer, rejected=rejected)
        self._learn(tokens.secrets)
        return tokens.access_token

    def _learn_secrets(self) -> None:
        self._learn(self.table.secrets)
        if tokens := self._account.tokens():
            self._learn(tokens.secrets)

    def _learn(self, secrets: frozenset[str]) -> None:
        if not secrets <= self._secrets:
            self._secrets |= secrets


def _target(provider: ModelVendor, model: ModelSpec) -> ApiTarget:
    return ApiTarget(
        service=provider.name,
        driver=provider.driver,
        base_url=provider.base_url,
        key=provider.key,
        model=model.wire_model,
        origin=model.origin,
        ceiling=model.ceiling,
        vision=model.vision,
        parallel_calls=model.parallel_calls,
        idle_timeout=provider.idle_timeout,
        key_advice=provider.how_to_connect,
    )


def _renewal_error(failure: StepFailed) -> ModelError:
    if failure.kind in ("signed_out", "sign_in_again"):
        return ModelError(failure.why, "auth", status=failure.status)
    is_transient = failure.kind in ("timeout", "network", "dns") or failure.status >= 500
    return ModelError(
        f"the ChatGPT sign-in could not be renewed: {failure.why}",
        "network" if is_transient else "auth",
        status=failure.status,
        retryable=is_transient,
    )
