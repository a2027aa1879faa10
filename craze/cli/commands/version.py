"""`craze version`: print craze's version."""

from json import dumps
from typing import Annotated

from cyclopts import Parameter

from craze import __version__


def version(*, json: Annotated[bool, Parameter(help="Print JSON.")] = False) -> None:
    print(dumps({"version": __version__}, separators=(",", ":")) if json else __version__)
