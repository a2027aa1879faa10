"""Downloads and saves the list of models that an Anthropic key or a ChatGPT account may use."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path
from urllib.parse import urlencode

import trio

from craze.llm.api.anthropic_messages import key_headers
from craze.llm.auth.account import Account
from craze.llm.auth.issuer import STEP_SECONDS, Issuer, StepFailed, decode_reply, fetch_json
from craze.llm.auth.renewal import working_tokens
from craze.llm.models.account_lists import AccountList, account_of, list_path
from craze.llm.models.entries import MOST_EFFORTS, ModelEntry, is_effort
from craze.llm.models.files import native_dir
from craze.llm.models.model import ModelVendor
from craze.llm.models.vendors import current_providers
from craze.store.private_records import NotSaved, write_private
from craze.system.http import HttpClient
from protocol.frozen import frozen

CLIENT_VERSION = "0.160.0"
"""ChatGPT hides from a client the models that are newer than the version it gives."""
_STEP = "models"
_CLAUDE_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_CLAUDE_CEILING = 64_000
_MAX_MODELS = 1000


async def fetch_account_list(provider_id: str) -> list[str]:
    """Like `fetch_list`, outside a session, for a newly connected provider. Raises `Failure`."""
    directory, provider = native_dir(), current_providers().by_id.get(provider_id)
    if provider is None or not provider.has_credentials:
        raise StepFailed(_STEP, "config", f"{provider_id} is not connected")
    async with HttpClient() as http:
        key = provider.key
        if provider.signed_in:
            key = (await working_tokens(Account(directory), Issuer(http, os.environ))).access_token
        return await fetch_list(http, directory, provider, key)


async def fetch_list(
    http: HttpClient, directory: Path, provider: ModelVendor, key: str
) -> list[str]:
    """Download and save a list, and return its aliases. Raises `StepFailed`.

    An empty answer leaves the old list in place.
    """
    fetch = _fetch_anthropic if provider.id == "anthropic" else _fetch_chatgpt
    account = account_of(directory, provider)
    try:
        with trio.fail_after(STEP_SECONDS):
            entries = await fetch(http, provider.base_url, key)
        valid = [entry for entry in entries if entry.wire_model and not any(entry.faults())]
        models = tuple(valid[:_MAX_MODELS])
        found = AccountList(account=account, fetched_at=time.time(), models=models)
        if models:
            await trio.to_thread.run_sync(write_private, list_path(directory, provider), found)
    except trio.TooSlowError:
        raise StepFailed(_STEP, "timeout", f"timed out after {STEP_SECONDS}s") from None
    except NotSaved as error:
        raise StepFailed(_STEP, "filesystem", str(error)) from None
    return list(found.by_alias())


@frozen
class _Support:
    supported: bool = False


@frozen
class _Capabilities:
    SNAKE_CASE = True
    effort: Mapping[str, object] = field(default_factory=dict)
    image_input: _Support = _Support(supported=True)


@frozen
class _ClaudeModel:
    SNAKE_CASE = True
    id: str
    display_name: str = ""
    lifecycle: str = ""
    max_input_tokens: int = 0
    max_tokens: int = 0
    capabilities: _Capabilities = field(default_factory=_Capabilities)

    def entry(self) -> ModelEntry:
        levels = self.capabilities.effort
        efforts = tuple(e for e in _CLAUDE_EFFORTS if _is_supported(levels.get(e)))
        return ModelEntry(
            provider="anthropic",
            wire_model=self.id,
            name=self.display_name,
            context_window=self.max_input_tokens,
            max_output_tokens=min(self.max_tokens, _CLAUDE_CEILING),
            efforts=efforts,
            default_effort=_default_effort(efforts, "medium"),
            vision=self.capabilities.image_input.supported,
        )


@frozen
class _ClaudePage:
    SNAKE_CASE = True
    data: tuple[_ClaudeModel, ...]
    has_more: bool = False


async def _fetch_anthropic(http: HttpClient, base_url: str, key: str) -> list[ModelEntry]:
    listed: list[_ClaudeModel] = []
    while len(listed) < _MAX_MODELS:
        query = {"limit": _MAX_MODELS} | ({"after_id": listed[-1].id} if listed else {})
        url = f"{base_url}/v1/models?{urlencode(query)}"
        page = decode_reply(
            _STEP, _ClaudePage, await fetch_json(http, _STEP, url, headers=key_headers(key))
        )
        listed += page.data
        if not page.has_more or not page.data:
            break
    return [model.entry() for model in listed if model.lifecycle != "retired"]


@frozen
class _Level:
    effort: str = ""


@frozen
class _PlanModel:
    SNAKE_CASE = True
    slug: str = ""
    visibility: str = ""
    priority: float = 0
    display_name: str = ""
    context_window: int = 0
    input_modalities: tuple[str, ...] = ()
    supported_reasoning_levels: tuple[_Level, ...] = ()
    default_reasoning_level: str = ""
    supports_parallel_tool_calls: bool = True
    minimal_client_version: object = ""

    def is_offered(self) -> bool:
        is_too_new = _version(self.minimal_client_version) > _version(CLIENT_VERSION)
        return self.visibility == "list" and not is_too_new

    def entry(self) -> ModelEntry:
        levels = dict.fromkeys(level.effort for level in self.supported_reasoning_levels)
        efforts = tuple(e for e in levels if is_effort(e) and e != "ultra")[:MOST_EFFORTS]
        return ModelEntry(
            provider="chatgpt",
            wire_model=self.slug,
            name=self.display_name,
            context_window=self.context_window,
            efforts=efforts,
            default_effort=_default_effort(efforts, self.default_reasoning_level),
            vision="image" in self.input_modalities,
            parallel_tool_calls=self.supports_parallel_tool_calls,
        )


@frozen
class _PlanList:
    models: tuple[_PlanModel, ...]


async def _fetch_chatgpt(http: HttpClient, base_url: str, token: str) -> list[ModelEntry]:
    url = f"{base_url}/models?client_version={CLIENT_VERSION}"
    document = await fetch_json(http, _STEP, url, headers={"authorization": f"Bearer {token}"})
    offered = filter(_PlanModel.is_offered, decode_reply(_STEP, _PlanList, document).models)
    return [model.entry() for model in sorted(offered, key=lambda model: model.priority)]


def _is_supported(capability: object) -> bool:
    return isinstance(capability, dict) and capability.get("supported") is True


def _default_effort(efforts: Sequence[str], wanted: str) -> str:
    return next((effort for effort in (wanted, "medium", *efforts) if effort in efforts), "")


def _version(given: object) -> list[int]:
    """Parse a version that is given as `"0.160.0"` or as `[0, 160, 0]`."""
    return [int(number) for number in re.findall(r"\d{1,9}", str(given))]
