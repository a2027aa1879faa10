"""The programs that a sandbox can see: the system's, those on `PATH`, and what they need to run."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import actors
import craze
import protocol
from craze.system.environment import home_directory
from craze.workspace.repository import real_path
from craze.workspace.sandbox.policy import Link, Rule

_LINUX_SYSTEM = (
    "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix/store /gnu/store /snap "
    "/home/linuxbrew /run/current-system /run/wrappers /run/opengl-driver"
)
_MACOS_SYSTEM = (
    "/usr /bin /sbin /etc /opt /nix/store /System /Library /Applications /var/db /var/select"
)
_VERSION_MANAGERS = (
    ".pyenv .nvm .rustup .volta .asdf .rbenv .sdkman/candidates .tool-versions .local/pipx "
    ".local/share/mise .local/share/uv/python .local/share/pipx .local/share/fnm "
    ".cache/ms-playwright"
)
PATH_VARIABLES = (
    *("PYENV_ROOT", "RUSTUP_HOME", "NVM_DIR", "VOLTA_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR"),
    *("JAVA_HOME", "GOROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NIX_SSL_CERT_FILE"),
)
"""Each names a toolchain or certificates, so the sandbox gets both the variable and the path."""
_PROGRAM_FOLDER = re.compile(r"\.?s?bin|shims")
_BESIDE_BIN = ("lib", "lib64", "libexec", "include")
_OWN_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta")
_VERSIONED = re.compile(r"\d+\.\d+")
_MOST_LINKS = 40


def system_paths(platform: str) -> list[str]:
    return (_LINUX_SYSTEM if platform == "linux" else _MACOS_SYSTEM).split()


def toolchain_grants(
    programs: Iterable[str], environ: Mapping[str, str], is_wanted: Callable[[Path], bool]
) -> Iterator[Rule | Link]:
    """Read-only grants for `programs`, the programs on `PATH`, and their installations.

    A path is left out if it is reached through a link that is not `is_wanted`.
    """
    home = home_directory(environ)
    paths = [
        *(home / name for name in _VERSION_MANAGERS.split()),
        *(Path(environ[name]) for name in PATH_VARIABLES if environ.get(name, "").startswith("/")),
        *(
            Path(prefix)
            for prefix in (sys.prefix, sys.base_prefix)
            if real_path(prefix) != real_path(home)
        ),
        *(Path(package.__path__[0]) for package in (craze, actors, protocol)),
    ]
    executables = [Path(sys.executable), *map(Path, programs)]
    for folder in map(Path, environ.get("PATH", "").split(os.pathsep)):
        if (
            folder.is_absolute()
            and is_wanted(real_path(folder))
            and _links_are_safe(folder, is_wanted)
        ):
            is_for_programs = bool(_PROGRAM_FOLDER.fullmatch(folder.name))
            paths += [folder, *_installation(real_path(folder))] if is_for_programs else []
            executables += _executables(folder, only_links=is_for_programs)
    for program in executables:
        if _links_are_safe(program, is_wanted):
            paths += [*_installation(real_path(program).parent), program]
    for path in dict.fromkeys(paths):
        if _links_are_safe(path, is_wanted):
            yield from visible(path, "a program or toolchain")


def visible(path: str | Path, why: str) -> Iterator[Rule | Link]:
    """Grants that make `path` readable, with the links that lead to it."""
    if os.path.exists(path):  # noqa: PTH110 - `Path.exists` can raise
        yield from links_to(path)
        yield Rule(real_path(path), "read", why)


def links_to(path: str | Path) -> Iterator[Link]:
    """The symbolic links that the system follows on its way to `path`."""
    at, ahead = Path("/"), list(Path(path).parts[1:])
    for _ in range(_MOST_LINKS):
        while ahead and not os.path.islink(at / ahead[0]):  # noqa: PTH114 - as above
            at = Path(os.path.normpath(at / ahead.pop(0)))
        if not ahead:
            return
        target = (link := at / ahead.pop(0)).readlink()
        yield Link(link, str(target))
        ahead[:0] = target.parts


def _links_are_safe(path: Path, is_wanted: Callable[[Path], bool]) -> bool:
    """Whether every link on the way to `path` is in a place that the agent cannot write.

    It could leave a link in its workspace, to have the target let in on the next run.
    """
    return all(is_wanted(link.path) for link in links_to(path))


def _executables(folder: Path, *, only_links: bool) -> Iterator[Path]:
    if any(map(real_path(folder).is_relative_to, ("/usr/bin", "/usr/sbin", "/bin", "/sbin"))):
        return
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            is_candidate = entry.is_symlink() or not only_links
            if is_candidate and entry.is_file() and os.access(entry, os.X_OK):
                yield Path(entry)


def _installation(folder: Path) -> list[Path]:
    """The folders that the programs in `folder` need. A project's own folder is never one."""
    if "node_modules" in folder.parts:
        return [Path(*folder.parts[: folder.parts.index("node_modules") + 1])]
    if _PROGRAM_FOLDER.fullmatch(folder.name):
        if any(os.path.lexists(folder.parent / mark) for mark in _OWN_PREFIX_MARKS):
            return [folder.parent]
        return [folder, *(folder.parent / name for name in _BESIDE_BIN)]
    return [folder] if folder.parent.name == "versions" and _VERSIONED.search(folder.name) else []
