"""Which saved profile, if any, is for a checkout. It reads small files and runs nothing."""

import logging
import re
from contextlib import suppress
from urllib.parse import urlsplit

from craze.errors import Failure
from craze.forge.address import Address
from craze.forge.profiles import Profile, load_profile, profile_names
from craze.system.files import read_text
from craze.workspace.repository import Repository, find_repository
from protocol.text import KIB, MIB

log = logging.getLogger(__name__)


def profile_for(checkout: Repository) -> Profile | None:
    """The one whose clone this is, or whose repository is among its remotes."""
    for name in profile_names():
        try:
            profile = load_profile(name, {})
        except Failure as failure:
            log.warning("%s", failure)
            continue
        clone = find_repository(profile.directory) if profile.directory else None
        if clone and clone.common_dir == checkout.common_dir:
            return profile
        with suppress(OSError):
            if has_remote(read_text(checkout.common_dir / "config", MIB), profile.address):
                return profile
    return None


def has_remote(git_config: str, address: Address) -> bool:
    host, path = re.escape(urlsplit(address.url).hostname or ""), re.escape(address.repository)
    remote = rf"^\s*url\s*=\s*(\S*[/@])?{host}([:/]\S*)?[:/]{path}(\.git)?/?\s*$"
    return re.search(remote, git_config, re.MULTILINE | re.IGNORECASE) is not None


def branch_of(checkout: Repository) -> str:
    """Nothing while HEAD is detached."""
    try:
        return (
            read_text(checkout.git_dir / "HEAD", 4 * KIB).partition("ref: refs/heads/")[2].strip()
        )
    except OSError:
        return ""
