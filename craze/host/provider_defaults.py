"""What a session that has started leaves for the next: its provider, and the models on offer."""

from craze.agents.providers import find_provider
from craze.store.config import Config
from craze.store.config_writer import save_setting
from craze.store.model_catalogs import CatalogModel, save_catalog
from protocol.control.session_info import SessionInfo
from protocol.control.spawn import HostRequest


def save_provider_defaults(request: HostRequest, config: Config, info: SessionInfo) -> None:
    """Save a started provider's models for the pickers, and it as the default. Raises `Failure`."""
    name = info.provider.name
    if models := [CatalogModel(id=model.id, name=model.name) for model in info.catalogs.models]:
        save_catalog(name, models)
    is_users_choice = request.remember_provider and not request.spec.parent
    if is_users_choice and config.provider != name:
        provider = find_provider(name, config)
        if provider and provider.remembered:
            save_setting("provider", name)
