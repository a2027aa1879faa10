"""Editing text in the user's own editor."""

import os
import shlex
import tempfile
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.files import os_error_text, read_text


async def edited(text: str) -> str:
    """`text` as the editor saves it. The caller has given the terminal up. Raises `Failure`."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        with tempfile.TemporaryDirectory(prefix="craze-") as folder:
            path = Path(folder, "prompt.md")
            await trio.Path(path).write_text(text, "utf-8")
            done = await trio.run_process([*shlex.split(editor), path], stdin=None, check=False)
            if done.returncode:
                raise Failure(f"{editor} exited with status {done.returncode}; the draft is kept")
            return read_text(path).rstrip("\n")
    except OSError as error:
        raise Failure(f"could not run {editor}: {os_error_text(error)}") from None
    except ValueError:
        raise Failure("could not run the editor: its command has an unclosed quote") from None
