"""A branch and a git worktree for one session, from creation to safe removal."""
