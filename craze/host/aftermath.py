"""What is written down once a session has started: none of it is worth failing for."""

import logging

import trio

from craze.agents.providers import find_provider
from craze.errors import Failure
from craze.store.catalogs import CatalogModel, save_catalog
from craze.store.config import Config
from craze.store.config_writer import save_setting
from protocol.control.session_info import SessionInfo
from protocol.control.spawn import HostRequest

log = logging.getLogger(__name__)


async def remember_start(request: HostRequest, config: Config, info: SessionInfo) -> str:
    """Save the provider as the default, and its models for pickers. Returns what went wrong."""
    return await trio.to_thread.run_sync(_remember, request, config, info)


def _remember(request: HostRequest, config: Config, info: SessionInfo) -> str:
    provider = info.provider.name
    if models := [CatalogModel(id=model.id, name=model.name) for model in info.catalogs.models]:
        save_catalog(provider, models)
    if (
        request.remember_provider
        and not request.spec.parent  # An agent's choice is not the user's.
        and config.provider != provider
        and _may_be_default(provider, config)
    ):
        try:
            save_setting("provider", provider)
        except Failure as failure:
            log.warning("%s", failure)
            return str(failure)
    return ""


def _may_be_default(name: str, config: Config) -> bool:
    provider = find_provider(name, config)
    return provider is not None and provider.remembered
