"""Changing one `api_key` in `providers.toml`, and leaving the rest as the user wrote it."""

import tomllib
from pathlib import Path
from typing import Any

import trio

from craze.llm.auth.json_files import NotSaved
from craze.llm.auth.locking import take_lock
from craze.llm.models.files import VERSION, read_providers
from craze.system.files import decode_text, encode_like, os_error_text, read_bytes, replace_file

_LOCK_SECONDS = 10


async def write_key(path: Path, provider_id: str, key: str | None) -> None:
    """None removes the key. A file with a fault is never touched. Raises `Failure`."""
    with await take_lock(path.with_name(f"{path.name}.lock"), within=_LOCK_SECONDS):
        try:
            await trio.to_thread.run_sync(_rewrite, path, provider_id, key)
        except OSError as error:
            raise NotSaved(f"cannot write {path}: {os_error_text(error)}") from None


def _rewrite(path: Path, provider_id: str, key: str | None) -> None:
    import tomlkit

    if path.is_symlink():
        raise NotSaved(f"{path} is a symbolic link, and craze writes no key through one")
    read_providers(path.parent)
    original = read_bytes(path) if path.exists() else b""
    text = decode_text(original) if original.strip() else f"version = {VERSION}\n"
    expected = tomllib.loads(text)
    _change(expected, provider_id, key)
    try:
        document = tomlkit.parse(text)
        _change(document, provider_id, key)
        edited = document.as_string()
        is_faithful = _with_providers(tomllib.loads(edited)) == _with_providers(expected)
    except (ValueError, tomlkit.exceptions.TOMLKitError):
        is_faithful = False
    if not is_faithful:
        raise NotSaved(f"{path} has a layout that craze cannot edit; change api_key by hand")
    replace_file(path, encode_like(original, edited))


def _change(document: dict[str, Any], provider_id: str, key: str | None) -> None:
    if "providers" not in document:
        document["providers"] = {} if key is None else {provider_id: {"api_key": key}}
    elif provider_id not in document["providers"]:
        if key is not None:
            document["providers"][provider_id] = {"api_key": key}
    elif key is not None:
        document["providers"][provider_id]["api_key"] = key
    elif set(document["providers"][provider_id]) == {"api_key"}:
        del document["providers"][provider_id]
    else:
        document["providers"][provider_id].pop("api_key", None)


def _with_providers(document: dict[str, Any]) -> dict[str, Any]:
    return {"providers": {}, **document}
