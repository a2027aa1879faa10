"""A branch and a git worktree for one session, from creation to safe removal.

Start with `creation`. Before `removal` deletes anything, `unsaved_work` checks what would be lost.
"""
