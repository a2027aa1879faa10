"""The git side of landing: committing a worktree's work, merging into it, moving its target."""
