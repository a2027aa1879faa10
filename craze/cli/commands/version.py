"""x"""

from craze import __version__


def version() -> None:
    print(__version__)
