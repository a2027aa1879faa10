"""Errors that are meant for the user: one line and an exit code, never a traceback."""

from protocol.errors import ExpectedError

NO_PROVIDER_ADVICE = (
    "no default provider yet; pass --provider cursor, grok, gx or native, "
    "or another that `craze providers` lists; --provider demo needs no account"
)


class Failure(ExpectedError):
    """Something that was asked for could not be done."""

    exit_code = 1


class UsageError(Failure):
    """The command line itself was wrong."""

    exit_code = 2
    prefix = ""
    """The command at fault, where it is not the one that was run."""
