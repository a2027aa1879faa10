"""The base class of the errors whose message is written for the user."""


class ExpectedError(Exception):
    """Shown as one line, never as a traceback.

    A `Failure` happened in this process. A `Refusal` is the answer of a host or the hub.
    """
