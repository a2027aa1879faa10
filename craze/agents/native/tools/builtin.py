"""The tools for files and the shell, which sub-agents get as well."""

from typing import Any

from craze.agents.native.tools.bash import Bash
from craze.agents.native.tools.edit import Edit
from craze.agents.native.tools.glob import Glob
from craze.agents.native.tools.grep import Grep
from craze.agents.native.tools.read import Read
from craze.agents.native.tools.tool import Tool
from craze.agents.native.tools.write import Write
from craze.agents.native.work.pool import WorkerPool


def basic_tools(crew: WorkerPool, *, jobs: bool) -> list[Tool[Any]]:
    return [Read(), Glob(), Grep(), Edit(), Write(), Bash(crew, jobs=jobs)]
