"""The directories whose files apply to a workspace: from its repository's root down to it."""

from pathlib import Path

from craze.workspace.repository import find_repository


def project_dirs(workspace: Path) -> list[Path]:
    """List those directories, outermost first. Outside a repository it is the workspace alone."""
    workspace = workspace.resolve()
    root = repository.root if (repository := find_repository(workspace)) else workspace
    return [each for each in (*reversed(workspace.parents), workspace) if each.is_relative_to(root)]
