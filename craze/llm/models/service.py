"""A session's one way to its models: the table, the secrets, and a stream for each model."""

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
from craze.llm.auth.json_files import NotSaved
from craze.llm.auth.locking import take_lock
from craze.llm.auth.renewal import working_tokens
from craze.llm.models.files import native_dir
from craze.llm.models.list_fetching import fetch_list
from craze.llm.models.lists import LISTING_PROVIDERS, read_list
from craze.llm.models.loading import load_table
from craze.llm.models.model import ModelSpec, ModelVendor
from craze.llm.models.recent import RECENT, Recent, add_recent, with_newest
from craze.system.http import HttpClient
from craze.system.redaction import Redactor
from protocol.times import format_time

_RECENT_LOCK_SECONDS = 2


@asynccontextmanager
async def open_models(
    directory: Path | None = None, environ: Mapping[str, str] = os.environ
) -> AsyncIterator["Models"]:
    """Raises `Failure` if the files cannot be used. Nothing is dialled yet."""
    async with HttpClient() as http:
        yield Models(directory or native_dir(), environ, http)


class Models:
    def __init__(self, directory: Path, environ: Mapping[str, str], http: HttpClient) -> None:
        self.directory = directory
        self.table = load_table(directory, environ)
        self._environ, self._http = environ, http
        self._account, self._issuer = Account(directory), Issuer(http, environ)
        self._secrets = frozenset[str]()
        self._limit: tuple[ModelError, float] | None = None
        self._learn_secrets()

    def secrets(self) -> frozenset[str]:
        """Every key and token seen since the session opened. None is ever forgotten."""
        return self._secrets

    def reload(self) -> None:
        """Read the files again. A `Failure` keeps the old table."""
        self.table = load_table(self.directory, self._environ)
        self._learn_secrets()

    def user_turn(self) -> None:
        """Only the user may try the ChatGPT plan again before its usage limit resets."""
        self._limit = None

    async def start(self, requested: str = "") -> ModelSpec:
        """The model of a new session. Raises `Failure`."""
        plan = self.table.providers.get("chatgpt")
        wants_plan = not requested or requested.startswith("chatgpt/")
        trouble = ""
        if wants_plan and plan and plan.funded and not read_list(self.directory, plan):
            try:
                await self._fetch_list(plan)
            except StepFailed as error:  # Another provider may serve, or the model was named.
                trouble = f"the ChatGPT plan's model list was not fetched: {error.why}"
            self.reload()
        try:
            return self.table.resolve(requested) if requested else self.table.start()
        except Failure as error:
            raise Failure(trouble or str(error)) from None

    async def refresh_lists(self) -> None:
        """Fetch the accounts' lists that are a day old."""
        for provider in filter(None, map(self.table.providers.get, LISTING_PROVIDERS)):
            cached = read_list(self.directory, provider)
            if provider.funded and not (cached and cached.is_fresh(time.time())):
                with suppress(Failure):  # The old list serves until the next session asks.
                    await self._fetch_list(provider)
                    self.reload()

    async def remember(self, model: ModelSpec, effort: str) -> None:
        """Make this the choice of later sessions. A full disk costs only that."""
        newest = Recent(
            model=model.alias,
            provider=model.provider,
            wire_model=model.wire_model,
            effort=effort,
            at=format_time(time.time()),
        )
        self.table = replace(self.table, recent=with_newest(self.table.recent, newest))
        lock_path = self.directory / f"{RECENT}.lock"
        with suppress(NotSaved), await take_lock(lock_path, within=_RECENT_LOCK_SECONDS):
            await trio.to_thread.run_sync(add_recent, self.directory, newest)

    def stream(self, model: ModelSpec) -> ModelStream:
        """It takes the provider's key from the table at each request."""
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
        self._respect_limit()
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
                self._limit = error, trio.current_time() + wait
            raise

    def _respect_limit(self) -> None:
        if self._limit and (left := self._limit[1] - trio.current_time()) > 0:
            error, resets_in = self._limit[0], left if math.isfinite(left) else None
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
        key_advice=provider.how_to_fund,
    )


def _renewal_error(failure: StepFailed) -> ModelError:
    if failure.kind in ("signed_out", "sign_in_again"):
        return ModelError(failure.why, "auth", status=failure.status)
    is_passing = failure.kind in ("timeout", "network", "dns") or failure.status >= 500
    return ModelError(
        f"the ChatGPT sign-in could not be renewed: {failure.why}",
        "network" if is_passing else "auth",
        status=failure.status,
        retryable=is_passing,
    )
