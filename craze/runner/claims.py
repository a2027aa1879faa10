"""A claim is a ref on the forge. git creates one atomically, so of two runners one gets it."""

import secrets

from craze.forge.errors import Rejected
from craze.forge.git_remote import Remote
from craze.runner.record import Assignment
from craze.workspace.git import Git

AUTHOR = ("-c", "user.name=craze", "-c", "user.email=craze@localhost")


async def new_claim(git: Git) -> str:
    """A commit with no parent, so that pushing it over another's would take force."""
    tree = (await git.run("mktree")).decode().strip()
    message = f"Claim {secrets.token_hex(16)}"
    return await git.line(*AUTHOR, "commit-tree", "--no-gpg-sign", "-m", message, tree)


async def take_claim(remote: Remote, assignment: Assignment) -> bool:
    """Whether the claim is ours. Asking again after a lost answer gives the same result."""
    refusal = Rejected("the forge did not keep the claim")
    if not await remote.tip(ref := _ref(assignment)):
        try:
            await remote.push(assignment.claim, ref)
        except Rejected as error:
            refusal = error
    if not (holder := await remote.tip(ref)):
        raise refusal
    return holder == assignment.claim


async def holds_claim(remote: Remote, assignment: Assignment) -> bool:
    return await remote.tip(_ref(assignment)) == assignment.claim


def _ref(assignment: Assignment) -> str:
    return f"refs/craze/claims/{assignment.key}"
