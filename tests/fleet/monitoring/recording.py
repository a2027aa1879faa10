"""A notification command that writes to a file."""

RECORD = """\
[notifications]
command = '''printf '%s|%s|%s|%s\\n' "$CRAZE_NOTIFY_PRIORITY" "$CRAZE_NOTIFY_STATUS" \
"$CRAZE_NOTIFY_TITLE" "$CRAZE_NOTIFY_MESSAGE" >> "$HOME/shown"'''
"""


def notified(home):
    return (home / "shown").read_text().splitlines() if (home / "shown").exists() else []
