"""`craze version`: print craze's version."""

from craze import __version__


def version() -> None:
    print(__version__)
