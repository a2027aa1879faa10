"""The files that a session works on, and how craze protects them.

`worktrees` gives a session a checkout of its own, `checkpoints` records each turn so that it can be
shown or rewound, `diffs` compares files, and `sandbox` limits what an agent can touch. They build
on `git` and `repository`.
"""
