import copy
import json

import pytest
import trio

from craze.errors import Failure
from craze.forge.address import checked_address
from craze.forge.api import REPLY_BYTES
from craze.forge.ci_rules import describe_failures
from craze.forge.ci_watch import read_pull
from craze.forge.connect import open_forge, verify_access
from craze.forge.errors import Forbidden, Missing, Rejected, Revoked, Unavailable, failure_of
from craze.forge.git_remote import GitRemote, RefUpdate
from craze.forge.profiles import Profile
from craze.runner.poller import LabelledIssues
from craze.system.http import HttpResponse
from craze.workspace.git import Git
from tests.forge.github import GitHub
from tests.support.repository import commit, git


def client(github):
    return open_forge(checked_address("github", github.url, github.repo), github.token)


@pytest.mark.parametrize(
    ("status", "headers", "message", "kind", "seconds"),
    [
        (401, {}, "Bad credentials", Revoked, None),
        (403, {"x-ratelimit-remaining": "4999"}, "Resource not accessible", Forbidden, None),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "90"}, "", Unavailable, 90),
        (403, {}, "You have exceeded a secondary rate limit", Unavailable, 60),
        (403, {"retry-after": "7"}, "", Unavailable, 7),
        (429, {"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, "", Unavailable, 120),
        (429, {"retry-after": "soon"}, "", Unavailable, 60),
        (429, {"retry-after": "1e99"}, "", Unavailable, 3600),
        (503, {"retry-after": "5"}, "", Unavailable, 5),
        (404, {}, "", Missing, None),
        (422, {}, "the-token is wrong", Rejected, None),
    ],
)
def test_what_a_status_means(status, headers, message, kind, seconds):
    failure = failure_of(
        HttpResponse(status, headers, b'{"message":"%b"}' % message.encode()), 0, "the-token"
    )
    assert (type(failure), getattr(failure, "retry_after", None)) == (kind, seconds)
    assert "the-token" not in str(failure)


@pytest.mark.parametrize(
    ("cause", "kind", "text"),
    [
        ({"message": "was submitted too quickly"}, Unavailable, "rate limit"),
        ({"message": "No commits between a and b"}, Rejected, "Failed: No commits between a and b"),
        ({"field": "head", "code": "invalid"}, Rejected, "Failed: head invalid"),
        ("Not an object", Rejected, "Failed: Not an object"),
        ({"code": "invalid"}, Rejected, "(422: Validation Failed)"),
    ],
)
def test_githubs_422_has_its_cause_in_a_list(cause, kind, text):
    body = json.dumps({"message": "Validation Failed", "errors": [cause]}).encode()
    failure = failure_of(HttpResponse(422, {}, body), 0, "the-token")
    assert type(failure) is kind
    assert text in str(failure)


async def test_a_locked_issue_does_not_count_against_the_token(github):
    github.edit("member", github.open_issue("member", "Heated", ""), locked=True)
    async with client(github) as forge:
        with pytest.raises(Rejected, match="issue is locked"):
            await forge.post_comment(1, "Done")


async def test_the_answer_to_a_reply_joins_its_thread(github):
    github.review("member", pull := github.open_pull("topic"), "", "file", "Why?")
    async with client(github) as forge:
        for answer in ("Because", "And also"):
            (asked,) = await forge.review_comments(pull, (await forge.reviews(pull))[-1].id)
            await forge.reply_on_line(pull, asked, answer)
    assert github.line_posts(pull) == ["Because", "And also"]


async def test_a_label_that_two_make_at_once(github):
    async with client(github) as forge:
        made = await forge.ensure_label("Craze")
        github.canned = [(200, [])]  # A list that is overtaken.
        assert await forge.ensure_label("craze") == made


async def test_a_repository_without_drafts_gets_a_pull_request_all_the_same(github, tmp_path):
    github.clone(clone := tmp_path / "clone")
    commit(clone, {"new": "work"})
    github.push(clone, "main:topic")
    github.has_drafts, wanted = False, {"base": "main", "title": "T", "body": "", "draft": True}
    async with client(github) as forge:
        pull = await forge.create_pull(branch="topic", **wanted)
        assert (pull.draft, github.issues[pull.number]["title"]) == (False, "WIP: T")
        refusals = {"topic": "already exists", "main": "No commits", "gone": "head invalid"}
        for branch, why in refusals.items():
            with pytest.raises(Rejected, match=why):
                await forge.create_pull(branch=branch, **wanted)


async def test_a_refused_push_names_the_rule(github, tmp_path):
    github.clone(clone := tmp_path / "clone")
    (hook := github.bare / "hooks" / "pre-receive").parent.mkdir()
    hook.write_text("#!/bin/sh\necho '- Commits must have verified signatures.'; exit 1\n")
    hook.chmod(0o755)
    remote = GitRemote(Git(clone), checked_address("github", github.url, github.repo), github.token)
    with pytest.raises(Rejected, match="must have verified signatures"):
        await remote.push(RefUpdate(commit(clone, {"new": "work"}), "refs/heads/topic"))


@pytest.mark.long
async def test_githubs_wiki_is_a_git_repository(github, tmp_path):
    async with client(github) as forge:
        assert await forge.pages() == []
        with pytest.raises(Missing, match="save a first page"):
            await forge.write_page(None, "Home", "", "")
        files = {"Home.md": "Hello\n", "ops/On-call.rst": "", "logo.png": b"\0"}
        github.start_wiki(tmp_path / "wiki", files)
        made = await forge.write_page(None, "Run book, é-1", "One", "")
        changed = await forge.write_page(made, made.title, "Two", "Say more")
        pages = await forge.pages()
        assert changed in pages
        assert [(each.title, each.version, each.content) for each in pages] == [
            ("Home", 1, "Hello\n"),
            ("Run book, é-1", 2, "Two"),
            ("On call", 1, ""),
        ]
        assert git(github.wiki, "log", "-1", "--format=%an %s", "master") == "bot Say more"
        for old, title, why in [
            (made, made.title, "read it again"),
            (None, "on call", "that title already"),
            (None, "../up", "none of"),
        ]:
            with pytest.raises(Rejected, match=why):
                await forge.write_page(old, title, "Three", "")
        github.revoke()
        with pytest.raises(Rejected, match="use the wiki"):
            await forge.pages()


async def test_an_issue_that_was_moved_is_not_taken_for_ours(github):
    github.canned = [
        (301, {}, {"location": "/api/v3/repos/owner/other/issues/9"}),
        (200, {"number": 9, "title": "Elsewhere"}),
    ]
    async with client(github) as forge:
        with pytest.raises(Missing, match="#1 was moved"):
            await forge.issue(1)


async def test_a_redirect_to_no_valid_url_is_one_line(github):
    github.canned = [(301, {}, {"location": "/api/v3/" + "x" * 65_520})]
    async with client(github) as forge:
        with pytest.raises(Rejected, match="no valid URL"):
            await forge.repository()


@pytest.mark.parametrize("page", ["", "..", "%2E%2e", "..%2F..%2Fissues%2F1", "x" * 1025])
async def test_a_page_id_cannot_leave_the_wiki(github, page):
    address = checked_address("gitea", github.url, github.repo)
    async with open_forge(address, github.token) as forge:
        with pytest.raises(Missing, match="no such page"):
            await forge.page(page)
    assert github.requests == []


async def test_a_404_says_what_is_missing(github):
    profile = Profile(forge="github", url=github.url, repository="o/none", token=github.token)
    async with open_forge(profile.address, profile.token) as forge:
        with pytest.raises(Missing, match="/o/none is not there"):
            await forge.issues()
    github.canned = [(404, {})]
    with pytest.raises(Failure, match="has no github API"):
        await verify_access(profile)


async def test_an_offer_has_no_text_from_before_its_labelling(github):
    number = github.open_issue("stranger", "Title", "Before")
    github.label("member", number)
    github.canned = [(200, [copy.deepcopy(github.issues[number])])]  # A list that is overtaken.
    github.edit("stranger", number, body="After")
    github.unlabel("member", number)
    github.label("owner", number)
    async with client(github) as forge:
        (offer,) = await LabelledIssues(forge, "craze").read(())
    assert (offer.labelling.by, offer.issue.body) == ("owner", "After")


async def test_a_comment_that_begins_a_new_page_is_seen_past_a_cached_one(github):
    number = github.open_issue("member", "Busy", "")
    async with client(github) as forge:
        for total in (100, 101, 250):
            while len(github.issues[number]["_comments"]) < total:
                github.comment("member", number, "More")
            assert len({each.id for each in await forge.comments(number)}) == total
    assert any(headers["if-none-match"] for *_, headers in github.requests)


async def test_a_short_rate_limit_is_waited_out_and_a_long_one_keeps_the_client_quiet(github):
    async with client(github) as forge:
        github.canned, began = [(429, {}, {"retry-after": 1})], trio.current_time()
        assert (await forge.repository()).default_branch == "main"
        assert trio.current_time() - began >= 1
        github.canned = [(403, {}, {"retry-after": 600})]
        for _ in range(2):
            with pytest.raises(Unavailable, match="no requests for"):
                await forge.repository()
    assert len(github.requests) == 3


async def test_a_redirect_is_followed_only_within_the_api(github, tmp_path):
    with GitHub(tmp_path) as elsewhere:
        async with client(github) as forge:
            github.canned = [(301, {}, {"location": f"/api/v3/repos/{github.repo}"})]
            assert (await forge.repository()).default_branch == "main"
            github.canned = [(307, {}, {"location": f"{elsewhere.url}/api/v3/user"})]
            with pytest.raises(Rejected, match="redirects elsewhere"):
                await forge.own_login()
        assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("body", "why"),
    [(b"<html>", "not JSON"), (b"{}", "default_branch is missing"), (None, "over 16 MiB")],
)
async def test_a_reply_of_no_use_is_one_line(github, body, why):
    github.canned = [(200, body or b" " * (REPLY_BYTES + 1))]
    async with client(github) as forge:
        with pytest.raises((Rejected, Unavailable), match=why):
            await forge.repository()


async def test_statuses_and_check_runs_count_together(github, tmp_path):
    github.clone(tmp_path / "clone")
    git(github.bare, "branch", "topic")
    sha = git(github.bare, "rev-parse", "topic")
    async with client(github) as forge:
        assert await read_pull(forge, "topic", None) is None
        number = github.open_pull("topic")
        assert (await read_pull(forge, "topic", None)).ci == "unknown"
        github.set_status(sha, "success")
        github.check_runs[sha] = [
            {"name": "lint", "status": "completed", "conclusion": "failure"},
            {"name": "build", "status": "in_progress", "conclusion": None},
        ]
        pull = await read_pull(forge, "topic", None)
        assert (pull.failing, pull.pending, pull.passed, pull.total) == (("lint",), 1, 1, 3)
        github.edit("member", number, state="closed", merged_at="2026-01-01T00:00:00Z")
        assert (await read_pull(forge, "topic", pull)).state == "merged"


async def test_the_newest_check_run_of_each_name_counts(github):
    github.check_runs["a" * 40] = [
        {"id": 2, "name": "test", "status": "completed", "conclusion": "success"},
        {"id": 1, "name": "test", "status": "completed", "conclusion": "failure"},
    ]
    async with client(github) as forge:
        assert [each.status for each in await forge.checks("a" * 40)] == ["success"]


@pytest.mark.parametrize(
    ("forbidden", "limit", "status"),
    [
        ((), "", "failure"),
        (("check-runs",), "from Actions runs and statuses", "failure"),
        (("check-runs", "actions"), "never count as passing", "unknown"),
    ],
)
async def test_a_failure_has_its_link_and_log_as_far_as_the_token_may_read(
    github, forbidden, limit, status
):
    stamp, sha, github.forbidden = "2026-01-01T00:00:00.1234567Z", "a" * 40, forbidden
    lines = ["early"] * 20_000 + ["\x1b[31m41 != 42", "##[error]exit code 1", "Cleaning up"]
    github.fail_job(sha, "test", "".join(f"{stamp} {line}\n" for line in lines))
    async with client(github) as forge:
        said = await forge.ci_limit("main")
        assert (limit in said, bool(said)) == (True, bool(limit))
        checks = await forge.checks(sha)
        told = describe_failures(checks, await forge.failed_logs(sha))
    assert [each.status for each in checks] == [status]
    if status == "failure":
        assert told.startswith(f"- test: {github.url}/owner/project/actions/runs/")
        assert told.endswith("> early\n> 41 != 42\n> ##[error]exit code 1")
        assert len(told) < 8000
