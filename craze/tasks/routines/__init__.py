"""Routines: a prompt that gets a new session, in a fresh worktree, on a cron schedule.

`schedule` is the calendar, with no I/O. `changes` adds, pauses, resumes and removes a routine, and
keeps one deferred record for its next time. The hub hands that record to `occurrence`.
"""
