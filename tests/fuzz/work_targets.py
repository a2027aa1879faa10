"""The text around a session's work: diffs, comments, limits, schedules and what a forge holds."""

import base64
import json
import math
import re
from contextlib import suppress
from html.parser import HTMLParser
from pathlib import Path

from craze.agents.read_only_commands import only_reads_workspace
from craze.agents.usage_limits import reset_time
from craze.errors import UsageError
from craze.forge.clone_remotes import parse_remote
from craze.forge.invitations import settings_in
from craze.forge.profiles import Profile, checked_profile, with_changes
from craze.runner.comments import marked, marker_of
from craze.runner.conversation import Remark
from craze.runner.record import ReplyPlace
from craze.runner.visible_text import visible_text
from craze.session.usage_limit_rules import after_refusal
from craze.store.budget_rules import amount_text, parse_amount
from craze.tasks.comment_places import PlacedComment
from craze.tasks.comments import review_prompt
from craze.tasks.routines.schedule import next_time, time_zone
from craze.tui.listing.input_parser import parse_input
from craze.web.rendering import markdown
from craze.workspace.checks import first_program, scripts_of
from craze.workspace.diffs.line_tracking import LineMap
from craze.workspace.diffs.patch import parse_patch, split_lines
from protocol.times import format_time
from tests.fuzz.shaping import as_bytes, damaged_sample, edited, spelled
from tests.fuzz.text_targets import CONTROL, NUMBERS

NOW = 1_767_225_600
PATCHES = (
    "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@ f\n a\n-b\n+c\n\\ No newline\n",
    'diff --git "a/\\303\\251" "b/\\303\\251"\nnew file mode 100644\nBinary files a and b differ\n',
    'diff --git a/a b/b\nrename from a\nrename to "b\\t"\n@@ -0,0 +1 @@\n+a\n',
)


def patches(data):
    words = ("\n", "\n@@ -1 +1 @@", "\ndiff --git ", '"', "\\", "\\777", "\r", "é", *NUMBERS)
    text = edited(PATCHES, data, words)
    files = parse_patch(text)
    assert len(files) == len(re.findall("(?m)^diff --git ", text))
    assert sum(file.added for file in files) <= text.count("\n+")


def review_comments(data):
    """A comment moves only to a line like its own, and no excerpt can close its fence."""
    words = ("a\n", "b\n", " a\n", "\n", "\r\n", "```\n", "````")
    old, new = (as_bytes(spelled(half, words)) for half in (data[::2], data[1::2]))
    line_map, new_lines = LineMap(old, new), split_lines(new)
    for number, line in enumerate(split_lines(old), 1):
        if place := line_map.follow(number, number):
            assert new_lines[place[0] - 1].strip() == line.strip()
    texts = dict.fromkeys(("path", "text", "author", "at"), "a")
    numbers = dict.fromkeys(("id", "first", "last"), 1)
    comment = PlacedComment(**texts, **numbers, side="new", excerpt=old.decode(), is_stale=False)
    prompt, _ = review_prompt([comment])
    assert prompt.count(prompt.split("\n")[-2]) == 2


def usage_limits(data):
    """A reset time is one that can be stored and shown."""
    samples = ("try again in 1 day 2 hours, 3.5s", "resets Feb 28th, 2026 at 3:05pm (Europe/Paris)")
    words = ("999999999d", "days ", "99", "(../a)", "(/)", "(Europe)", "ſ", "İ", *NUMBERS)
    limit = after_refusal(None, reset_time(edited(samples, data, words), NOW), NOW)
    assert format_time(limit.until) > format_time(NOW - 1)


def amounts(data):
    measure = ("cost", "tokens", "time")[len(data) % 3]
    try:
        amount = parse_amount(measure, spelled(data, ("$", "k", "M", "h", "ns", ".", *NUMBERS)))
    except ValueError:
        return
    assert 0 < amount < math.inf
    assert amount_text(measure, amount).isascii()


def schedules(data):
    samples = ("0 3 * * 1-5", "*/5 1,2 L JAN-MAR *", "30 2 LW * 5#2", "0 0 29 2 5L", "@daily")
    zones = ("UTC", "Europe/Paris", "Australia/Lord_Howe", "Pacific/Apia")
    words = (*"*/-,#LW ", "31", "SUN", "/0", "..", "\0", "\udcff", *NUMBERS)
    with suppress(UsageError):
        zone = time_zone(edited(zones, data[:4] if len(data) > 12 else data[:1], words))
        assert next_time(edited(samples, data[:13], words), zone, NOW) > NOW


INVITATION = {
    **dict.fromkeys(("provider", "model", "label", "check"), "a"),
    "forge": "gitea",
    "url": "https://git.test",
    "repository": "a/b",
    "permissions": "full",
    "trusted": ["a"],
    "push": True,
    "ciInterval": 30,
    "integrations": [],
    "sandbox": False,
    "token": "their-token",
    "directory": "/",
}


def join_codes(data):
    """No code turns the sandbox off, or sends the saved token to another server."""
    payload = json.dumps(damaged_sample([INVITATION], data[:5])[1]).encode()
    code = "craze1." + base64.urlsafe_b64encode(payload).decode().rstrip("=")
    saved = Profile(url="https://own.test", token="own-token")
    with suppress(UsageError):
        joined = with_changes(saved, settings_in(edited([code], data[4:], ("\n", "=", "é"))))
        assert (joined.sandbox, joined.token, joined.directory) == (True, "", "")
        checked_profile(with_changes(joined, {"token": "new-token"}))


def remotes(data):
    samples = ("https://u@git.test:3000/f/a/b.git", "git@git.test:a/b", "ssh://[::1]:22/a/b/")
    if remote := parse_remote("origin", edited(samples, data, (*":/@[]-.", "\n", *NUMBERS))):
        assert remote.repository.count("/") == 1
        assert not remote.host.startswith("-")


MARKDOWN = (
    *("\n", "\n\n", "```", "`", "> ", "- ", "| a ", "|---", "[a](", "javascript:", ")", "[a]: "),
    *("<script>", "<details>", "</", "<!--", "-->", "<img src=a ", '"', "&#27;", "&#x202e;", "$"),
    *("![", "\x1b[2J", "python\n", "<https://a.test>", "@bot", "craze:", "<!-- craze:a -->"),
)


def mentions(data):
    """A quoted mention calls for no turn, and no text can change a post's marker."""
    text = spelled(data, MARKDOWN)
    assert marker_of(marked(text, "post")) == "post"
    quoted = "".join(f"> {line}\n" for line in text.split("\n"))
    for body, is_for in ((quoted, False), (f"@bot {text}", True)):
        remark = Remark(key="k", author="a", at=0, did="d", body=body, place=ReplyPlace())
        assert remark.is_for("bot") == is_for
        assert body.endswith(remark.without_address("bot").body)


def outsider_text(data):
    """What a comment hides from the page never reaches the agent."""
    shown = visible_text("<!-- hidden words -->\n\n" + spelled(data, MARKDOWN))
    assert "hidden words" not in shown
    assert not CONTROL.search(shown)


class _Page(HTMLParser):
    def handle_starttag(self, tag, attrs):
        blocks = "h[1-6r]|p|pre|[uo]l|li|blockquote|table|thead|tbody|t[rhd]"
        assert re.fullmatch(f"{blocks}|a|em|strong|s|code|span|br", tag)
        assert {*dict(attrs)} <= {"class", "tabindex", "href", "target", "rel", "start"}
        assert re.match("(?i)https?://|mailto:", dict(attrs).get("href", "mailto:"))


def agent_markdown(data):
    """An agent's text brings no script, image or style to the page."""
    html = markdown(spelled(data, MARKDOWN))
    _Page().feed(str(html))
    assert not CONTROL.search(html)


def shell_commands(data):
    """A command that writes or substitutes is never taken for one that only reads."""
    samples = ("grep -r 'a b' src | head -n 2", "cd a && FOO=1 make -C b -f c", "sed -n 1,2p a")
    words = (" ", ";", "&&", "'", '"', "\\", "\n", "$(a)", "`a`", " > a", "\0", "é", "a" * 300)
    command = edited(samples, data, words)
    if only_reads_workspace(command, Path("/nowhere")):
        bare = re.sub(r"""'[^']*'|"(?:[^"\\]|\\.)*"|2>(/dev/null|&1)""", "", command.strip())
        assert not re.search(r"[<>$`\n]", bare)
    assert command.lstrip().startswith(first_program(command))
    assert all(scripts_of(command))


def list_input(data):
    words = ("@", '@"', "--worktree", "--base", "--plan", "--sandbox", "=", " ", "\xa0", "a")
    text = spelled(data, words)
    assert text.rstrip().endswith(parse_input(text).prompt)
