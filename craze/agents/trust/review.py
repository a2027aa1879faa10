"""What a workspace would have an agent run, and whether the user has agreed to that."""

import filecmp
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from craze.agents.provider import Provider
from craze.agents.provider_table import KNOWN
from craze.agents.trust.sources import TrustFinding, findings_in
from craze.agents.trust.table import LOADERS, ConfigLoader
from craze.store.paths import display_path
from craze.system.environment import home_directory
from craze.system.terminal_text import strip_controls
from craze.workspace.repository import find_repository, real_path
from craze.workspace.trust import Answer, read_decisions, trust_folder


def loaders_of(provider: Provider, agent_bin: str = "") -> list[ConfigLoader]:
    """The trust table's rows for a provider's id, and for any known program in its command.

    An ACP command that names none could be any agent, and gets every row that can be switched off.
    """
    words = {Path(word).name for word in (agent_bin, *provider.programs, *provider.arguments)}
    named = {
        row.id
        for row in KNOWN
        if row.id == provider.id
        or (row.programs[:1] and row.programs[0] in words and _is_acp(row) == _is_acp(provider))
    }
    if named or not _is_acp(provider):
        return [loader for loader in LOADERS if named.intersection(loader.providers)]
    return [loader for loader in LOADERS if loader.names and loader.off]


def find_configuration(
    workspace: str | Path, loaders: Iterable[ConfigLoader]
) -> list[TrustFinding]:
    """Find what the agents would load from the workspace, its parents and its main checkout."""
    return _found_in(_searched_folders(workspace), loaders)


def configuration_by_loader(
    workspace: Path, loaders: Iterable[ConfigLoader]
) -> list[tuple[ConfigLoader, list[TrustFinding]]]:
    """Like `find_configuration`, for each of the loaders that would load something."""
    folders = _searched_folders(workspace)
    return [(each, found) for each in loaders if (found := _found_in(folders, [each]))]


def _searched_folders(workspace: str | Path) -> list[Path]:
    """The home directory is skipped, since what lies there is the user's own."""
    start, home = real_path(workspace), real_path(home_directory())
    folders = dict.fromkeys((start, *start.parents, trust_folder(start)))
    return [folder for folder in folders if folder != home]


def _found_in(folders: Sequence[Path], loaders: Iterable[ConfigLoader]) -> list[TrustFinding]:
    sources = dict.fromkeys(source for loader in loaders for source in loader.sources)
    found: dict[Path, TrustFinding] = {}
    for folder in folders:
        for source in sources:
            for finding in findings_in(folder, source):
                found.setdefault(finding.path, finding)
    return list(found.values())


def answer_for(
    workspace: str | Path, findings: Sequence[TrustFinding], loaders: Iterable[ConfigLoader]
) -> Answer | None:
    """The user's answer for this folder, or None if there is none yet. Raises `Failure`.

    A folder needs no answer of its own if all that was found lies in trusted folders above it.
    """
    decisions = read_decisions()
    if any(loader.needs_yes for loader in loaders):
        decisions = {path: each for path, each in decisions.items() if each.answer != "upgraded"}
    if own := decisions.get(str(trust_folder(workspace))):
        return own.answer
    above = [decisions.get(str(trust_folder(folder))) for folder in {f.folder for f in findings}]
    # Never `trusted`, which would tell the agent to trust the workspace itself.
    return "upgraded" if all(each and each.answer != "declined" for each in above) else None


def unanswered(workspace: str, provider: Provider, agent_bin: str = "") -> list[TrustFinding]:
    """What the user should be asked about before a start. Raises `Failure`."""
    findings = find_configuration(workspace, loaders := loaders_of(provider, agent_bin))
    return findings if findings and answer_for(workspace, findings, loaders) is None else []


def changed_in_worktree(workspace: Path, findings: Sequence[TrustFinding]) -> list[TrustFinding]:
    """The findings whose files are missing from the main checkout, or differ there."""
    if (repository := find_repository(workspace)) is None:
        return []
    root, main = repository.root, trust_folder(workspace)
    return [
        finding
        for finding in findings
        if finding.path.is_relative_to(root)
        and not _same_bytes(finding.path, main / finding.path.relative_to(root))
    ]


def describe(
    workspace: str | Path, findings: Sequence[TrustFinding]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each file's name and what it would do, as single lines with no terminal controls."""
    start = real_path(workspace)
    for finding in findings:
        path = finding.path
        name = path.relative_to(start) if path.is_relative_to(start) else display_path(path)
        yield one_line(str(name)), [one_line(detail) for detail in finding.details]


def one_line(text: str) -> str:
    """Make text one safe line. Escapes are spelled out, since removing one could hide a command."""
    spelled = "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
    return " ".join(strip_controls(spelled).split())


def _is_acp(provider: Provider) -> bool:
    return provider.kind == "acp"


def _same_bytes(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return filecmp.cmp(one, other, shallow=False)
    return False
