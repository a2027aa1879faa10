import os
from base64 import b64decode

import pytest

from craze.agents.native.tools.edit_and_write import EditArgs, WriteArgs, edited, written
from craze.agents.native.tools.outcome import ToolError
from craze.system.images import decode_image
from tests.agents.native.scripted import call, picture

PNG = picture(kind="PNG")
LATIN = "café\na = 1\n".encode("latin-1")
MAKEFILE = b"all:\n\tcc a\n"


async def test_read_numbers_lines_and_says_where_to_go_on(native_home, session):
    native_home.write("a", b"\xef\xbb\xbfone\r\ntwo\r\nthree")
    native_home.write("wide", "\ufeffwide\n".encode("utf-16-le"))
    native_home.write("folder/inner/x", "")
    whole, page, wide, listing, empty = await session.use(
        call("read", filePath="a"),
        call("read", filePath="a", offset=2, limit=1),
        call("read", filePath=str(native_home.workspace / "wide")),
        call("read", filePath="folder"),
        call("read", filePath="folder/inner/x"),
    )
    assert whole.text == "1: one\n2: two\n3: three"
    assert page.text == "2: two\n\n[There is more. Go on with offset=3.]"
    assert (wide.text, listing.text, empty.text) == ("1: wide", "inner/", "[Empty.]")


async def test_read_keeps_to_its_limits(native_home, session):
    native_home.write("tall", "x\n" * 3000)
    native_home.write("long", "é" * 100_000 + "\nnext")
    native_home.write("heavy", ("y" * 1000 + "\n") * 100)
    tall, long, heavy = await session.use(
        *(call("read", filePath=f) for f in ("tall", "long", "heavy"))
    )
    assert tall.text.endswith("2000: x\n\n[There is more. Go on with offset=2001.]")
    assert long.text == f"1: {'é' * 2000}… [line cut]\n2: next"
    assert heavy.text.endswith("offset=51.]")


async def test_read_refuses_what_is_not_text(native_home, session):
    native_home.write("binary", b"\x7fELF\0")
    native_home.write("paper", b"%PDF-1.7")
    os.mkfifo(native_home.workspace / "pipe")
    causes = {"binary": "binary", "paper": "PDF", "pipe": "regular", "papers": "there: paper"}
    results = await session.use(*(call("read", filePath=name) for name in causes))
    for result, cause in zip(results, causes.values(), strict=True):
        assert result.is_error
        assert cause in result.text


async def test_read_gives_images_only_to_a_model_that_sees(native_home, session):
    native_home.write("shot", PNG)
    assert (await session.tool("read", filePath="shot")).images[0].media_type == "image/png"
    await session.set("model", "small")
    assert "cannot see" in (await session.tool("read", filePath="shot")).text


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"a b a", "b", "c", b"a c a"),
        (None, "", "new", b"new"),
        (b"\xef\xbb\xbfa\r\nb\r\n", "a\nb", "x\ny", b"\xef\xbb\xbfx\r\ny\r\n"),
        (b"\xff a\nb\r\nc\n", "c", "d", b"\xff a\nb\r\nd\n"),
        (b"if x:\n\tgo()  \nend\n", "if x:\n  go()\n", "stop()\n", b"stop()\nend\n"),
        (b"a\r\n\tb \r\nc\r\n", "  b", "\tB", b"a\r\n\tB\r\nc\r\n"),
        (b"x = f(a,\n      b) + 1\n", "f(a, b)", "g()", b"x = g() + 1\n"),
        (b"    f(a,  b)\n", "    f(a, b)\n", "    g()\n", b"    g()\n"),
        (b'say("hi")\nbye', 'say(\\"hi\\")\\nbye', "ok", b"ok"),
        (b"def f():\n  return total + 1\nend", "def f():\n  return total + 2\nend", "x", b"x"),
        (LATIN, "a = 1", "a = 2", LATIN.replace(b"1", b"2")),
        ("é\r\nb\r\n".encode("utf-16"), "é\nb", "ü\nb", "ü\r\nb\r\n".encode("utf-16")),
        (b"a\rb\r", "a\nb", "x\ny", b"x\ry\r"),
        (MAKEFILE, "all:\n    cc a", "all:\n    cc b\n    ls", b"all:\n\tcc b\n\tls\n"),
        (MAKEFILE, "    cc a\n", "    cc b\n", b"all:\n\tcc b\n"),
        (b"    if a:\n        b\n", "if a:\n    b", "if c:\n    d", b"    if c:\n        d\n"),
        (b"one  \ntwo\n", "one\ntwo", "one\n2", b"one  \n2\n"),
        (b"{\ntotal += 10\n}", "{\ntotal += 11\n}", "{\ntotal += 11\n};", b"{\ntotal += 10\n};"),
    ],
)
def test_edits(content, old, new, expected):
    assert edited(content, EditArgs("f", old, new)) == expected


@pytest.mark.parametrize(
    ("content", "old", "cause"),
    [
        (b"a a", "a", "matches 2 places"),
        (b" a\nb\n\ta\nb\n", "a \nb", "matches 2 places"),
        (b"a", "z", "not in the file"),
        (b"afoo", " foo", "not in the file"),
        (b"foobar", "foo ", "not in the file"),
        (b"a\n\nb", " ", "not in the file"),
        (b"{\n  launch()\n}", "{\n  something_else()\n}", "not in the file"),
        (b"a", "", "this one exists"),
        (None, "a", "does not exist"),
        ("a".encode("utf-16-le"), "a", "binary"),
        (LATIN, "caf\ufffd", "not UTF-8"),
    ],
)
def test_edits_that_are_refused(content, old, cause):
    with pytest.raises(ToolError, match=cause):
        edited(content, EditArgs("f", old, "new"))


@pytest.mark.parametrize(
    ("content", "old", "new", "cause"),
    [
        (b"{\n" + LATIN + b"}", "{\ncafé\na = 1\n}", "{\ncafé\n}", "not UTF-8"),
        (LATIN, "a = 1", "a = 'é'", "not UTF-8"),
        (MAKEFILE, "    cc a", "    cc a \\\n        b", "indentation"),
        (b"\ta\n\t\tb\n", "a\nb", "a\nc", "indentation"),
        (MAKEFILE, "all: cc a", "all:\n    cc b", "line breaks"),
        (b"id\tname\n", "id name", "id title", "tabs"),
        (b'say("hi")', 'say(\\"hi\\")', 'say(\\"ho\\")', "backslashes"),
    ],
)
def test_an_edit_that_would_change_more_than_it_means_to_is_refused(content, old, new, cause):
    with pytest.raises(ToolError, match=cause):
        edited(content, EditArgs("f", old, new))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_write_keeps_the_encoding_and_the_line_endings(encoding, newline):
    def saved(text):
        return f"\ufeff{text}".replace("\n", newline).encode(encoding)

    assert written(saved("old\n"), WriteArgs("f", "é\n🙂\n")) == saved("é\n🙂\n")


def test_write_keeps_each_ending_of_a_mixed_file():
    assert written(b"a\r\nb\nc\r\n", WriteArgs("f", "a\nb\nd\n")) == b"a\r\nb\nd\r\n"


@pytest.mark.parametrize(("content", "cause"), [(LATIN, "not UTF-8"), (b"x" * 3000, "line cut")])
async def test_what_read_could_not_show_is_not_written_back(native_home, session, content, cause):
    path = native_home.write("a", content)
    lines = (await session.tool("read", filePath="a")).text.splitlines()
    shown = "\n".join(line.partition(": ")[2] for line in lines)
    result = await session.tool("write", filePath="a", content=shown)
    assert (cause in result.text, path.read_bytes()) == (True, content)


async def test_an_edit_keeps_a_hard_link_and_the_owner(native_home, session):
    (twin := native_home.workspace / "twin").hardlink_to(native_home.write("linked", "a"))
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(theirs := native_home.write("theirs", "a"), *owner)
    await session.use(
        *(call("edit", filePath=f, oldString="a", newString="b") for f in ("linked", "theirs"))
    )
    assert (twin.read_text(), theirs.read_text()) == ("b", "b")
    assert (theirs.stat().st_uid, theirs.stat().st_gid) == owner


async def test_an_edit_goes_through_a_link_and_keeps_the_mode(native_home, session):
    real = native_home.write("real.sh", "a\na\n")
    real.chmod(0o750)
    (native_home.workspace / "link").symlink_to(real)
    await session.tool("edit", filePath="link", oldString="a", newString="b", replaceAll=True)
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("b\nb\n", 0o750)
    assert (native_home.workspace / "link").is_symlink()
    (diff,) = session.rows[0].diffs
    assert (diff.path, diff.old_text, diff.added, diff.removed) == (str(real), "a\na\n", 2, 2)


async def test_the_model_is_warned_of_a_loose_match(native_home, session):
    native_home.write("a", "\tgo()\n")
    loose, exact = await session.use(
        call("edit", filePath="a", oldString="    go()", newString="\trun()"),
        call("edit", filePath="a", oldString="run", newString="walk"),
    )
    assert ("loosely" in loose.text, "loosely" in exact.text) == (True, False)


async def test_write_makes_folders_and_keeps_a_byte_order_mark(native_home, session):
    marked = native_home.write("marked", b"\xef\xbb\xbfold")
    *_, too_large, on_a_folder = await session.use(
        call("write", filePath="a/b/c", content="new"),
        call("write", filePath="marked", content="new"),
        call("write", filePath="huge", content="x" * (5 * 2**20 + 1)),
        call("write", filePath="a", content="new"),
    )
    assert (native_home.workspace / "a/b/c").read_text() == "new"
    assert marked.read_bytes() == b"\xef\xbb\xbfnew"
    assert "5 MiB" in too_large.text
    assert "not a regular file" in on_a_folder.text


async def test_read_scales_a_large_image_and_refuses_a_damaged_one(native_home, session):
    native_home.write("tall.png", picture(90, 9000, "PNG"))
    native_home.write("torn.png", PNG[:45])
    tall, torn = await session.use(*(call("read", filePath=f"{n}.png") for n in ("tall", "torn")))
    assert decode_image(b64decode(tall.images[0].data)).size == (20, 2000)
    assert (torn.is_error, torn.images) == (True, ())
