"""`craze completion`: print a shell's completion script."""

import re
from typing import Annotated, Literal

from cyclopts import Parameter

from craze.cli.parser import build_app

_LOADING = """\
The shell. To load the script, add one line to its start-up file:
bash: source <(craze completion bash)
zsh: source <(craze completion zsh)
fish: craze completion fish | source
powershell: craze completion powershell | Out-String | Invoke-Expression"""
# Where Cyclopts has no choices for a value, bash offers no file names, and zsh not even flags.
_BASH_FILES = "compopt -o default craze 2>/dev/null || true"
_ZSH_BARE_VALUE = re.compile(r"^( +'(?:\d+|\*|\*?-\S+\[.*\]):(?:[^:\\\n]|\\.)*)(?=' \\$)", re.M)
# Cyclopts' zsh script only defines a function. This registers it, or calls it when autoloaded.
_ZSH_REGISTER = """\
if [[ ${zsh_eval_context[-1]} == loadautofunc ]]; then
  _cyclopts_craze "$@"
else
  (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
  compdef _cyclopts_craze craze
fi"""


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish", "powershell"], Parameter(help=_LOADING)], /
) -> None:
    app = build_app()
    app.version_flags = ()  # Or the shell would offer them after every command.
    script = app.generate_completion(shell=shell)
    if shell == "bash":
        script += _BASH_FILES
    elif shell == "zsh":
        script = _ZSH_BARE_VALUE.sub(r"\1:_default", script) + _ZSH_REGISTER
    print(script)
