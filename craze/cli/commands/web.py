"""`craze web`: serve the sessions to a phone or a browser, and manage the paired devices."""

import io
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import trio
from cyclopts import App, Parameter

from actors import open_supervisor
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import aligned
from craze.cli.signals import cancel_on_signal
from craze.cli.stderr import diagnostics_to, say_timed
from craze.errors import Failure, UsageError
from craze.store.callers import require_person
from craze.store.devices import (
    CODE_SECONDS,
    Device,
    issue_code,
    read_pairings,
    record_url,
    revoke_devices,
)
from craze.system.ids import best_matches
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from craze.system.units import age, instant
from craze.web.address import checked_address
from protocol.frozen import frozen
from protocol.times import Time, format_time

web = App(name="web", version_flags=())
_DEFAULT_PORT = 2729
_NAME_CELLS = 60
_WHITE_ON_BLACK, _RESET = "\x1b[97;40m", "\x1b[0m"


@frozen
class ListedDevice:
    id: str
    name: str
    paired_at: Time
    seen_at: Time


@frozen
class PairingLink:
    url: str
    expires_at: Time


def _listed(devices: Iterable[Device]) -> str:
    listed = [ListedDevice(each.id, each.name, each.paired_at, each.seen_at) for each in devices]
    return json_line({"devices": listed})


def _help(text: str, metavar: str) -> Parameter:
    return Parameter(help=text, metavar=metavar)


@web.default
async def serve(
    *,
    port: Annotated[int, _help(f"The port (default: {_DEFAULT_PORT}).", "N")] = _DEFAULT_PORT,
    host: Annotated[str, _help("Listen here (default: 127.0.0.1).", "ADDRESS")] = "127.0.0.1",
    url: Annotated[str | None, _help("Where browsers reach it, as by a proxy.", "URL")] = None,
    cert: Annotated[Path | None, _help("Serve HTTPS with this certificate.", "FILE")] = None,
    key: Annotated[Path | None, _help("The certificate's key.", "FILE")] = None,
) -> None:
    address = checked_address(host, port, cert, key, url)
    require_person("serve sessions to a browser")
    from craze.web.server import run_web_server  # The other sub-commands need none of it.

    with diagnostics_to(say_timed, say_timed):
        async with cancel_on_signal(), open_supervisor() as tree:
            address = (await tree.start("web server", run_web_server, address)).value
            await record_url(address.url)
            behind = f" as {address.url}" if address.url != address.local_url else ""
            invitation = await _invitation(address.url)
            await write_stdout(f"Serving {address.local_url}{behind}\n\n{invitation}")
            await trio.sleep_forever()


@web.command(sort_key=1)
async def pair(
    name: Annotated[str, Parameter(help="What to call it. Default: its browser's name.")] = "",
    /,
    *,
    json: Json = False,
) -> None:
    """Print a one-time link and QR code that pair one more device."""
    require_person("pair a device")
    if not (url := read_pairings().url):
        raise Failure("there is no address to link to yet; start craze web first")
    await write_stdout(await _invitation(url, row_text(name, _NAME_CELLS), json=json))


@web.command(sort_key=2)
def devices(*, json: Json = False) -> None:
    """List the paired devices."""
    paired, now = read_pairings().devices, time.time()

    def ago(then: Time) -> str:
        return f"{age(now - instant(then))} ago"

    if json:
        print(_listed(paired), end="")
    elif paired:
        rows = [(d.id, row_text(d.name), ago(d.paired_at), ago(d.seen_at)) for d in paired]
        print(aligned([("ID", "NAME", "PAIRED", "LAST CONNECTED"), *rows]), end="")
    else:
        print("No device is paired. craze web prints a link that pairs one.")


@web.command(sort_key=3)
async def revoke(
    *wanted: Annotated[str, Parameter(name="DEVICE", help="A device's id or name.")],
    every: Annotated[bool, Parameter(name="--all", help="Revoke every device.")] = False,
    json: Json = False,
) -> None:
    """Unpair devices and cut their connections. Unused links stop working too."""
    if bool(wanted) == every:
        raise UsageError("name a device, or give --all; craze web devices lists them")
    require_person("revoke a device")
    paired = read_pairings().devices
    chosen = {each.id: each for each in ([_find(paired, w) for w in wanted] or paired)}
    await revoke_devices(lambda device: every or device.id in chosen)
    lines = (f"revoked {row_text(each.name)} ({each.id})\n" for each in chosen.values())
    print(_listed(chosen.values()) if json else "".join(lines), end="")


def _find(paired: tuple[Device, ...], wanted: str) -> Device:
    found = best_matches(
        paired,
        wanted,
        lambda device: device.id == wanted or device.name.casefold() == wanted.casefold(),
        ending=lambda device: device.id,
        beginnings=[lambda device: device.id],
    )
    if len(found) == 1:
        return found[0]
    problem = "several devices match" if found else "no device matches"
    raise Failure(f"{problem} {row_text(wanted, _NAME_CELLS)}; craze web devices lists their ids")


async def _invitation(url: str, name: str = "", *, json: bool = False) -> str:
    """Issue a code, and word it. It is in the link's fragment, which no proxy sees or logs."""
    code = await issue_code(now := time.time(), name)
    link = f"{url}/#pair={code}"
    if json:
        return json_line(PairingLink(link, format_time(now + CODE_SECONDS)))
    return (
        f"{_qr_code(link)}\n"
        f"To pair a device, scan this or open the link. It works once, for "
        f"{CODE_SECONDS // 60} minutes.\n"
        f"Whoever opens it can run commands as you.\n\n  {link}\n\n"
    )


def _qr_code(link: str) -> str:
    import segno

    drawn = io.StringIO()
    segno.make_qr(link).terminal(drawn, compact=True, border=2)
    # The blocks are the light squares, so on a light terminal they need colours of their own.
    start, end = (_WHITE_ON_BLACK, _RESET) if os.isatty(1) else ("", "")
    return "".join(f"  {start}{line}{end}\n" for line in drawn.getvalue().splitlines())
