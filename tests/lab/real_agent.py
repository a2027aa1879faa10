"""Run a real third-party coding agent against the scripted model server. Linux only.

`run` enters a new network namespace that has only loopback, starts the model server there, and
then becomes the agent (same pid, same stdio), with a clean environment, a throwaway HOME and a
dummy key.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2])

from tests.lab.agents import CACHE, LabError
from tests.lab.install import install
from tests.lab.other_agents import ALL_AGENTS


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="{list,install,run}")
    commands.add_parser("list")
    commands.add_parser("install").add_argument("name", choices=ALL_AGENTS)
    for command in ("run", "inside-namespace"):
        runner = commands.add_parser(command)
        runner.add_argument("name", choices=ALL_AGENTS)
        runner.add_argument("extra", nargs=argparse.REMAINDER, help="passed on to the agent")
    return parser.parse_args()


def list_agents() -> None:
    for name, agent in ALL_AGENTS.items():
        state = "installed" if agent.installed else "missing"
        print(f"{name:11}{state:10}{' '.join(agent.packages)}")


def run_in_namespace(name: str, extra: list[str]) -> NoReturn:
    if not ALL_AGENTS[name].installed:
        raise LabError(f"{name} is not in {CACHE}; run: python {sys.argv[0]} install {name}")
    unshare = ["unshare", "--net"] + (["--map-root-user"] if os.geteuid() else [])
    os.execvp("unshare", [*unshare, sys.executable, __file__, "inside-namespace", name, *extra])


def main() -> None:
    args = parse()
    try:
        match args.command:
            case "list":
                list_agents()
            case "install":
                install(ALL_AGENTS[args.name])
            case "run":
                run_in_namespace(args.name, args.extra)
            case _:
                from tests.lab.isolation import become  # slow to import, and `run` starts twice

                become(ALL_AGENTS[args.name], args.extra)
    except (LabError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"real_agent: {error}")


if __name__ == "__main__":
    main()
