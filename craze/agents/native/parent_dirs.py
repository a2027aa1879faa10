"""The directories whose files apply to a workspace: from its repository's root down to it."""

import os
from pathlib import Path

_LEVELS = 16


def repository_root(path: Path) -> Path | None:
    nearby = (path, *path.parents)[: _LEVELS + 1]
    return next((folder for folder in nearby if os.path.lexists(folder / ".git")), None)


def project_dirs(workspace: Path) -> list[Path]:
    """List those directories, outermost first. Outside a repository it is the workspace alone."""
    workspace = workspace.resolve()
    root = repository_root(workspace) or workspace
    return [each for each in (*reversed(workspace.parents), workspace) if each.is_relative_to(root)]
