"""Claiming an issue, so that only one of several runners works on it.

A claim is a ref on the forge. git creates a ref atomically, so exactly one runner's push wins.
"""

import secrets

from craze.forge.errors import Rejected
from craze.forge.git_remote import GitRemote, RefUpdate
from craze.runner.record import Assignment
from craze.workspace.git import Git

AUTHOR = ("-c", "user.name=craze", "-c", "user.email=craze@localhost")


async def new_claim(git: Git) -> str:
    """Make a unique commit with no parent, so that it cannot be pushed over another runner's."""
    tree = (await git.run("mktree")).decode().strip()
    message = f"Claim {secrets.token_hex(16)}"
    return await git.line(*AUTHOR, "commit-tree", "--no-gpg-sign", "-m", message, tree)


async def take_claim(remote: GitRemote, assignment: Assignment) -> bool:
    """Push the claim if nobody has, and return whether it is ours. It is safe to repeat."""
    refusal = Rejected("the forge did not keep the claim")
    if not await remote.tip(ref := _ref(assignment)):
        try:
            await remote.push(RefUpdate(assignment.claim, ref))
        except Rejected as error:
            refusal = error
    if not (holder := await remote.tip(ref)):
        raise refusal
    return holder == assignment.claim


async def holds_claim(remote: GitRemote, assignment: Assignment) -> bool:
    return await remote.tip(_ref(assignment)) == assignment.claim


def _ref(assignment: Assignment) -> str:
    return f"refs/craze/claims/{assignment.key}"
