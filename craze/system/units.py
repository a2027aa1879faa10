"""Durations, counts and money in few cells."""

from protocol.times import Time, parse_time

_UNITS = ((86400, "d"), (3600, "h"), (60, "m"))
_PICO_PER_CENT = 10**10


def instant(time: Time, default: float = 0.0) -> float:
    """A time from the wire as Unix time."""
    try:
        return parse_time(time)
    except ValueError:
        return default


def age(seconds: float) -> str:
    """One unit: `17s`, `8m`, `4h`, `2d`."""
    size, unit = next((each for each in _UNITS if seconds >= each[0]), (1, "s"))
    return f"{max(int(seconds // size), 0)}{unit}"


def elapsed(seconds: float) -> str:
    """Up to two units: `14s`, `2m 05s`, `1h 02m`."""
    minutes, rest = divmod(max(int(seconds), 0), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def duration(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.1f}s" if milliseconds < 59_950 else elapsed(milliseconds / 1000)


def tokens(count: int) -> str:
    """Three significant digits: `640`, `9.5k`, `1.02M`."""
    if count < 1000:
        return str(count)
    rounded = float(f"{count:.3g}")
    return f"{rounded / 1e6:g}M" if rounded >= 1e6 else f"{rounded / 1e3:g}k"


def dollars(pico: int) -> str:
    cents = (pico + _PICO_PER_CENT // 2) // _PICO_PER_CENT
    return "<$0.01" if pico and not cents else f"${cents // 100}.{cents % 100:02}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
