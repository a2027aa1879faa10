"""Turning a fuzzer's bytes into input that gets past a parser's first check."""

import copy
import json
from itertools import islice, pairwise

ODD_VALUES = (
    *(None, True, 0, -1, 1, 1.5, -1e308, 1e308, 2**31, 2**64 - 1, 10**400, float("nan")),
    *("", " ", "s", "t", "\0", "\x1b[2J", "\ud83d", "日本語🙂", "x" * 3000, "{", "-1"),
    *([], [None], [[]], [{}], ["s", "s"], {}, {"": {}}, {"type": "text"}),
    json.loads("[" * 190 + "]" * 190),
)


def spelled(data, words):
    """ASCII stands for itself, and each other byte for one of `words`."""
    return "".join(chr(byte) if byte < 128 else words[byte % len(words)] for byte in data)


def as_bytes(text):
    return text.encode("utf-8", "surrogateescape")


def pieces(whole, data):
    """`whole`, cut at places that `data` picks."""
    cuts = sorted({byte * len(whole) // 255 for byte in data[:8]} | {0, len(whole)})
    return [whole[start:end] for start, end in pairwise(cuts)]


def groups(data, size):
    return islice(zip(*[iter(data)] * size, strict=False), 32)


def damaged(sample, place, how):
    """A copy of JSON with one value replaced, removed or, for some `how`, left alone."""
    root = [copy.deepcopy(sample)]
    places = list(_places(root))
    holder, key = places[place % len(places)]
    if (how := how % (len(ODD_VALUES) + 16)) < len(ODD_VALUES):
        holder[key] = ODD_VALUES[how]
    elif how < len(ODD_VALUES) + 4 and holder is not root:
        del holder[key]
    return root[0]


def damaged_lines(samples, data):
    """Each three bytes pick a sample and its damage."""
    for which, place, how in groups(data, 3):
        yield json.dumps(damaged(samples[which % len(samples)], place, how)).encode()


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def edited(samples, data, words):
    """One of `samples`, in which each further three bytes replace a few characters with a word."""
    text = samples[sum(data[:1]) % len(samples)]
    for place, length, word in groups(data[1:], 3):
        start = place * (len(text) + 1) // 256
        text = text[:start] + spelled([word], words) + text[start + length % 8 :]
    return text


def damaged_sample(samples, data):
    """The index of one of `samples`, and that sample with up to three values damaged."""
    sample = samples[index := sum(data[:1]) % len(samples)]
    for place, how in islice(groups(data[1:], 2), 3):
        sample = damaged(sample, place, how)
    return index, sample
