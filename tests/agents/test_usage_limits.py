"""Reading a usage limit and its reset from an agent's error."""

from datetime import datetime

import pytest

from craze.agents.interface import TurnEnded, UsageLimit
from craze.agents.usage_limits import with_limit
from protocol.control.events import Err
from protocol.times import parse_time

NOW = parse_time("2026-12-30T10:00:00Z")


def utc(text):
    return UsageLimit(parse_time(f"{text}:59Z"))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("You've hit your session limit · resets 3pm (UTC)", utc("2026-12-30T15:00")),
        ("You've hit your limit · resets 12:30am (Asia/Tokyo)", utc("2026-12-30T15:30")),
        ("You've hit your weekly limit · resets Jan 2, 9am (UTC)", utc("2027-01-02T09:00")),
        ("You've hit your limit · resets 9:59am (UTC)", utc("2026-12-30T09:59")),
        ("You've hit your limit · resets 3pm (No/Where)", UsageLimit()),
        ("You've hit your limit · resets Feb 31, 3pm", UsageLimit()),
        (
            "You've hit your usage limit. Try again at Jan 3rd, 2027 4:05 PM.",
            UsageLimit(datetime(2027, 1, 3, 16, 5, 59).timestamp()),
        ),
        ("usage limit reached, try again in 1 day 2 hours 5 minutes.", UsageLimit(NOW + 93_900)),
        ("Rate limit reached. Please try again in 1m30.5s.", UsageLimit(NOW + 90.5)),
        ("exceeded retry limit, last status: 429 Too Many Requests", UsageLimit()),
        ("rate limit: insufficient_quota", None),
        ("the context limit was exceeded", None),
    ],
)
def test_what_an_error_says_of_a_limit(text, limit):
    assert with_limit(TurnEnded(error=Err(text)), NOW).limit == limit


def test_a_time_given_as_data_outranks_the_words():
    ending = TurnEnded(error=Err("try again in 5s"), limit=UsageLimit(NOW + 60))
    assert with_limit(ending, NOW) == ending
