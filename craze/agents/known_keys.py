"""Finding the user's keys and tokens, so that craze can redact them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from craze.errors import Failure
from craze.store.config import Config, load_config
from craze.store.config_tables import McpCommand, McpServer
from craze.store.paths import craze_dir
from craze.system.files import read_text
from craze.system.redaction import Redactor
from protocol.patterns import lazy_pattern
from protocol.text import MIB

_KEY_NAME = lazy_pattern(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(^|_)(PAT|PASS|AUTH))(_|[0-9]*$)"
)
_NO_SECRET = lazy_pattern(
    r"_(DIR|ENDPOINT|FILE|HOST|ID|METHOD|NAME|PATH|SOCK|TYPE|UR[IL]|USER)$"
    r"|(CACHE|CONFIG|PROJECT|PUBLIC)_KEY"
)
_PLAIN_SETTING = lazy_pattern(r"(^|_)(BASE_URL|LANG|MODEL|REGION|TZ|VERSION)$")
_PLAIN_HEADER = lazy_pattern(r"accept.*|content-.*|user-agent|.*-version", re.IGNORECASE)
_URL_PASSWORD = lazy_pattern(r"://[^/:@\s]*:([^/@\s]+)@")
_URL_PARAMETER = lazy_pattern(r"[?&]([\w-]+)=([^&#\s]+)")
_ASSIGNMENT = lazy_pattern(
    r"""([A-Za-z_][\w-]{0,63})\\?["']?[ \t]*[:=][ \t]*\\?["']?(?:(?:Bearer|Basic) )?([^\s"'\\,]+)"""
)
_TOKEN = lazy_pattern(r"[A-Za-z0-9][\w.+/=~-]{23,}")
_VARIABLE_NAME = lazy_pattern(r"\W*(env:)?[A-Z][A-Z0-9]*(_[A-Z0-9]+)+\W*|[{\[].*")
_SHORTEST = 8
_LONGEST_WORD = 15


def known_keys(config: Config, environ: Mapping[str, str]) -> frozenset[str]:
    """The keys in `environ`, the config, and native's files.

    Never raises.
    """
    found = [*_in_variables(environ), config.notifications.ntfy_token]
    for agent in config.agents.values():
        found += _in_variables(agent.env)
    for server in (*config.mcp.values(), *(each.server for each in config.integrations.values())):
        found += keys_of_server(server)
    return frozenset(filter(_could_be_key, map(str.strip, found))) | _of_native(environ)


def key_redactor(config: Config, environ: Mapping[str, str]) -> Redactor:
    """A redactor for `known_keys`, and for pieces of them."""
    return Redactor(partial(known_keys, config, environ), fragments=True)


def without_keys(text: str) -> str:
    """Redact the keys that this process knows, from text that is about to be stored. It blocks."""
    keys = known_keys(load_config(), os.environ)
    return Redactor(lambda: keys, fragments=True).text(text)


def keys_of_server(server: McpServer) -> frozenset[str]:
    """The keys in an MCP server's variables and arguments, or in its URL and headers."""
    if isinstance(server, McpCommand):
        found = [*_in_variables(server.env), *_in_arguments(server.args)]
    else:
        found = [*_in_url(server.url), *_in_headers(server.headers)]
    return frozenset(filter(_could_be_key, map(str.strip, found)))


def keys_of_pools(config: Config, environ: Mapping[str, str]) -> frozenset[str]:
    """The keys that go to a pool's jobs, in its variables and its config file. It blocks."""
    found: list[str] = []
    for pool in config.pools.values():
        found += _in_variables({name: environ.get(name, "") for name in pool.env})
        if pool.config:
            with suppress(OSError):  # No job starts without the file.
                found += keys_in_settings(read_text(Path(pool.config).expanduser(), MIB))
    return frozenset(filter(_could_be_key, map(str.strip, found)))


def values_of_pool(config: Config, name: str, environ: Mapping[str, str]) -> frozenset[str]:
    """The values of the variables that a pool lists. Any may be a secret, whatever its name."""
    listed = pool.env if (pool := config.pools.get(name)) else ()
    values = (environ.get(each, "").strip() for each in listed if not _PLAIN_SETTING.search(each))
    return frozenset(each for each in values if _could_be_key(each) and not _is_path(each))


def keys_in_settings(text: str) -> Iterator[str]:
    """The values whose names say that they are keys, in JSON, TOML, YAML or `NAME=value` lines."""
    for name, value in _ASSIGNMENT.findall(text):
        is_key = _is_key_name(name) or name.lower() == "authorization"
        if is_key and _could_be_key(value) and not (_is_path(value) or _is_about_key(value)):
            yield value
    yield from filter(_could_be_key, _in_url(text))


def keys_in_login(text: str) -> Iterator[str]:
    """The keys in a file of credentials, where any long string with a digit counts as one."""
    yield from keys_in_settings(text)
    for word in re.split(r"""[\s"']""", text):
        if _TOKEN.fullmatch(word) and re.search(r"\d", word):
            yield word


def _is_about_key(value: str) -> bool:
    """Whether a value is a number or names a variable, and so is not the key itself."""
    return value.isdigit() or bool(_VARIABLE_NAME.fullmatch(value))


def _in_variables(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        if _is_key_name(name) and not _is_path(value):
            yield value
        if "://" in value:
            yield from _in_url(value)


def _in_arguments(arguments: Sequence[str]) -> Iterator[str]:
    """The keys in `--token KEY`, `--token=KEY`, a header or a URL."""
    for before, word in pairwise(("", *arguments)):
        yield from keys_in_settings(word)
        if before.startswith("-") and "=" not in before and not word.startswith("-"):
            yield from _in_variables({before: word})


def _in_url(url: str) -> Iterator[str]:
    yield from _URL_PASSWORD.findall(url)
    yield from (value for name, value in _URL_PARAMETER.findall(url) if _is_key_name(name))


def _in_headers(headers: Mapping[str, str]) -> Iterator[str]:
    """The last word of each header that could hold a key, as in `Bearer KEY`."""
    for name, value in headers.items():
        if not _PLAIN_HEADER.fullmatch(name):
            yield from value.split()[-1:]


def _of_native(environ: Mapping[str, str]) -> frozenset[str]:
    keys = frozenset[str]()
    with suppress(Failure, OSError):
        if (directory := craze_dir() / "native").exists():  # Most users skip these imports.
            from craze.llm.auth.account import Account
            from craze.llm.models.files import ModelCatalog
            from craze.llm.models.vendors import load_providers

            if tokens := Account(directory).tokens():
                keys |= tokens.secrets
            keys |= load_providers(directory, ModelCatalog(), environ).secrets
    return keys


def _is_key_name(name: str) -> bool:
    name = name.upper().replace("-", "_")
    return bool(_KEY_NAME.search(name)) and not _NO_SECRET.search(name)


def _is_path(value: str) -> bool:
    """Whether a value is a path. A base64 key can start with a slash, but has no dot or dash."""
    return value.startswith(("/", "~/", "./")) and not re.fullmatch(r"[A-Za-z0-9+/=]{32,}", value)


def _could_be_key(value: str) -> bool:
    """Rule out short values and plain words: redacting `postgres` would spoil ordinary text."""
    is_word = value.isalpha() and value.islower() and len(value) <= _LONGEST_WORD
    return len(value) >= _SHORTEST and not is_word
