"""Asking Ollama for a model's window.

Ollama chooses the window as it loads a model, 4,096 tokens on most machines. It never refuses a
longer request, but drops the start of it, so craze has to keep within the window by itself.
"""

from contextlib import suppress
from urllib.parse import urlsplit

from craze.llm.models.model import ModelVendor
from craze.system.http import HttpClient, HttpFailed
from protocol.codec import decode, encode
from protocol.frozen import frozen
from protocol.text import MIB

HOW_TO_RAISE = (
    "raise the context length in Ollama's settings, "
    "or start it with OLLAMA_CONTEXT_LENGTH=64000 ollama serve"
)
_PORT = 11434
_ASK_SECONDS = 10


@frozen
class _LoadedModel:
    SNAKE_CASE = True
    name: str = ""
    context_length: int = 0


@frozen
class _LoadedModels:
    models: tuple[_LoadedModel, ...] = ()


async def served_window(http: HttpClient, vendor: ModelVendor, model: str) -> int:
    """The window that Ollama gives `model`. It is 0 for any other server, or if none is named."""
    root = vendor.base_url.removesuffix("/v1")
    headers = {"authorization": f"Bearer {vendor.key}"} if vendor.key else {}

    async def loaded() -> list[int]:
        reply = await http.fetch("GET", f"{root}/api/ps", headers, within=_ASK_SECONDS, limit=MIB)
        names = (model.lower(), f"{model.lower()}:latest")
        listed = decode(_LoadedModels, reply.body).models
        return [each.context_length for each in listed if each.name.lower() in names]

    with suppress(HttpFailed, ValueError):  # The request itself will say what is wrong.
        if vendor.id != "ollama" and urlsplit(root).port != _PORT:
            return 0
        if not (windows := await loaded()):
            # A request with no prompt only loads the model.
            body, within = encode({"model": model}), vendor.idle_timeout
            await http.fetch(
                "POST", f"{root}/api/generate", headers, body, within=within, limit=MIB
            )
            windows = await loaded()
        return max([0, *windows])
    return 0
