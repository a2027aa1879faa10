"""The title and description of a session's pull request. No I/O.

A description is a row of sections, each between two HTML comments. The first has a digest of what
craze wrote there. So an update can tell which sections a person has edited, and leaves those, and
all that is between the sections, as they are.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence

from craze.forge.secret_scan import SecretScanner
from craze.system.terminal_text import row_text, strip_controls
from craze.system.units import counted
from craze.workspace.diffs.patch import FileDiff
from protocol.control.results import CheckReport
from protocol.frozen import frozen
from protocol.text import KIB, truncate_bytes

JOINER = "\N{WORD JOINER}"
"""It is invisible, and a forge finds no mention, reference or markup that has it inside."""
_ASKED_BYTES, _REPLY_BYTES, _FILES_BYTES = 8 * KIB, 6 * KIB, 12 * KIB  # GitHub takes 64 KiB in all.
_MOST_REPLIES = 4
_TITLE_CELLS = 120
_SECTION = re.compile(r"<!-- craze:(\w+) (\w+) -->((?:(?!<!-- craze:).)*?)<!-- /craze:\1 -->", re.S)
_FENCED = re.compile(r"^```([\w+-]*)\n((?:(?!```).*\n)*)```$", re.MULTILINE)
_CLOSES = (
    r"\b(?:clo(?=s)|fi(?=x)|res(?=olv)|reo(?=pen))"
    r"(?=[a-z]{1,5}[\s:*_]{1,9}(?:[\[<]|GH-|\S{0,200}[#!/]\S))"
)
_ACTS_IN_CODE = re.compile(rf"{_CLOSES}|<(?=!-- /?craze:)", re.IGNORECASE)
"""A squash makes the description a commit message, in which even code can close an issue."""
_ACTS_IN_PROSE = re.compile(
    rf"{_CLOSES}|(?<![a-z0-9])@(?=\S)|(?:[#!]|\bGH-)(?=[*_~\\\[]{{0,9}}\d)"
    r"|<(?=[a-z/!?])|&(?=#|\w{1,32};)|!(?=\[)",
    re.IGNORECASE,
)


@frozen(kw_only=True)
class WorkAccount:
    """What a description says of a session's work."""

    asked: str = ""
    replies: Sequence[str] = ()
    """The agent's last message of each turn that did some of the work, oldest first."""
    files: Sequence[FileDiff] = ()
    check: CheckReport | None = None
    is_check_stale: bool = False
    """The files have changed since the check ran."""


@frozen
class PublicText:
    """Makes a prompt's or an agent's text fit to publish."""

    scanner: SecretScanner
    folders: Mapping[str, str]
    """As for `without_folders`."""

    def title(self, text: str, cells: int = _TITLE_CELLS) -> str:
        return _inert(row_text(self.cleaned(text), cells), _ACTS_IN_PROSE)

    def quoted(self, text: str, limit: int) -> str:
        """Markdown in a block quote, which ends whatever the text leaves open.

        Its code blocks stand outside the quote, where they are surely code and can stay exact.
        """
        prose, *rest = _FENCED.split(truncate_bytes(self.cleaned(text), limit))
        blocks = [_quote(prose)]
        for language, code, prose in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            blocks += [_code_block(code.removesuffix("\n"), language), _quote(prose)]
        # Each line and each fence has grown by a few bytes.
        quoted = "\n\n".join(filter(None, blocks))
        return quoted if len(quoted) <= limit * 1.25 else self.quoted(text, limit // 2)

    def cleaned(self, text: str) -> str:
        """The text without control characters, credentials and this machine's folders."""
        plain = self.scanner.cleaned(strip_controls(text), "This text")
        return without_folders(plain, self.folders).strip()


def without_folders(text: str, folders: Mapping[str, str]) -> str:
    """Replace each folder, given as a regular expression, with its name."""
    for folder, name in folders.items():
        text = re.sub(rf"(?<![\w.-]){folder}(?![\w-])", name, text)
    return text


def sections_of(work: WorkAccount, public: PublicText) -> dict[str, str]:
    """The description's sections by name. One with nothing to say is empty."""
    replies = [*work.replies[:1], *work.replies[1:][1 - _MOST_REPLIES :]]
    quoted = (public.quoted(reply, _REPLY_BYTES) for reply in replies)
    texts = {
        "asked": ("What was asked", public.quoted(work.asked, _ASKED_BYTES)),
        "summary": ("The agent's summary", "\n\nIn a later turn:\n\n".join(filter(None, quoted))),
        "files": ("Files", _files(work.files, public)),
        "check": ("Check", _verdict(work, public)),
    }
    return {name: text and f"### {heading}\n\n{text}" for name, (heading, text) in texts.items()}


def new_description(sections: Mapping[str, str]) -> str:
    return "\n\n".join(_marked(name, text) for name, text in sections.items())


def updated_description(present: str, sections: Mapping[str, str]) -> str:
    """`present`, with new text in each section that is still as craze wrote it."""

    def updated(found: re.Match[str]) -> str:
        name, digest, text = found.groups()
        is_outdated = name in sections and _digest(text) == digest != _digest(sections[name])
        return _marked(name, sections[name]) if is_outdated else found[0]

    return _SECTION.sub(updated, present)


def _marked(name: str, text: str) -> str:
    return f"<!-- craze:{name} {_digest(text)} -->\n\n{text}\n\n<!-- /craze:{name} -->"


def _digest(text: str) -> str:
    """Spacing does not count, since a browser sends the whole description back with CRLF."""
    return hashlib.sha256(" ".join(text.split()).encode("utf-8", "replace")).hexdigest()[:12]


def _files(files: Sequence[FileDiff], public: PublicText) -> str:
    added, removed = sum(each.added for each in files), sum(each.removed for each in files)
    total = f"{counted(len(files), 'file')} changed, +{added:,} -{removed:,}"
    rows = [*_file_rows(files, public)]
    return f"{total}\n\n" + _code_block("\n".join(rows)) if rows else total


def _file_rows(files: Sequence[FileDiff], public: PublicText) -> Iterator[str]:
    room = _FILES_BYTES
    for at, file in enumerate(files):
        counts = "binary" if file.is_binary else f"+{file.added} -{file.removed}"
        name = f"{file.old_path} → {file.path}" if file.status == "renamed" else file.path
        status = f" ({file.status})" if file.status in ("added", "deleted") else ""
        row = f"{counts:<12}{row_text(public.cleaned(' '.join(name.splitlines())))}{status}"
        if (room := room - len(row) - 1) < 0:
            yield f"and {len(files) - at:,} more"
            return
        yield row


def _verdict(work: WorkAccount, public: PublicText) -> str:
    """How the check went, without its output, which has this machine's paths and settings."""
    if (check := work.check) is None:
        return "The session ran no check."
    verdict = "passed" if check.passed else "**did not pass**"
    status = f" (exit status {check.exit_code})" if check.exit_code else ""
    stale = ", but the files have changed since" if work.is_check_stale else ""
    return f"This check {verdict}{status}{stale}:\n\n{_code_block(public.cleaned(check.command))}"


def _quote(prose: str) -> str:
    lines = _inert(prose.strip("\n"), _ACTS_IN_PROSE).splitlines()
    return "\n".join(f"> {line}".rstrip() for line in lines)


def _code_block(code: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{_inert(code, _ACTS_IN_CODE)}\n{fence}"


def _inert(text: str, acting: re.Pattern[str]) -> str:
    return acting.sub(rf"\g<0>{JOINER}", text)
