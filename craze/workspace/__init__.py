"""The files that a session works on: worktrees, checkpoints, collisions and the sandbox."""
