"""Each forge connection: its file, its clone, and what the forge says to its token."""

import os

import trio

from actors import fan_out
from craze.errors import Failure
from craze.fleet.doctor.findings import Checked, Finding
from craze.forge.profiles import DEFAULT_NAME, load_profile, overrides, profile_names

_SECONDS = 10


async def check_runners() -> Checked:
    by_variables = [DEFAULT_NAME] if "forge" in overrides(os.environ) else []
    if not (names := sorted({*profile_names(), *by_variables})):
        return Checked("no forge is connected")
    findings = await fan_out(_check, names, limit=8)
    return Checked(f"connected: {', '.join(names)}", [*filter(None, findings)])


async def _check(name: str) -> Finding | None:
    from craze.forge.health import checked_clone, verify

    fault = f"the forge did not answer in {_SECONDS} s"
    with trio.move_on_after(_SECONDS):
        try:
            checked_clone(profile := load_profile(name))
            await verify(profile)
            return None
        except Failure as failure:
            fault = str(failure)
    flag = "" if name == DEFAULT_NAME else f" --name {name}"
    return Finding(
        f"profile {name}: {fault}",
        f"mend that, or change the profile with craze runner connect{flag}",
        "error",
    )
