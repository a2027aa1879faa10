"""A mock of the parts of GitHub's documented REST API that craze calls, with a real git server.

Like GitHub Enterprise Server, it has the API under /api/v3.
"""

import base64
import hashlib
import itertools
import json
import os
import re
import subprocess
import threading
import time
from urllib.parse import parse_qsl, unquote, urlsplit

from protocol.times import format_time, parse_time
from tests.forge import github_rules
from tests.support.loopback import Loopback
from tests.support.repository import commit, git, repository

MEMBERS = ("owner", "member", "bot")
_WRAPPERS = ("statuses", "check_runs", "workflow_runs", "jobs")


class GitHub(Loopback):
    """Its public methods are what people do in a browser."""

    kind, repo, token = "github", "owner/project", "ghp_mockTokenMockToken"

    def __init__(self, folder):
        super().__init__()
        self.folder, self.bare = folder, folder / "owner" / "project.git"
        self.issues, self.requests, self.canned = {}, [], []
        self.statuses, self.check_runs, self.ahead = {}, {}, 0
        self.runs, self.logs, self.forbidden = {}, {}, ()
        self.has_drafts, self.wiki = True, folder / "owner" / "project.wiki.git"
        self._labels, self._ids, self._lock = [], itertools.count(100), threading.Lock()

    def clone(self, folder):
        if not self.bare.exists():
            commit(repository(folder), {"README": "A project\n"})
            git(folder, "clone", "-q", "--bare", "--template=", ".", self.bare)
        else:
            git(folder, "clone", "-q", self.bare, ".")

    def start_wiki(self, folder, files):
        """A wiki has no repository until somebody saves its first page."""
        commit(repository(folder), files)
        git(folder, "branch", "-m", "master")
        git(folder, "clone", "-q", "--bare", "--template=", ".", self.wiki)

    def go_on_from(self, issues):
        """Take over the issues of an earlier forge, whose clock may have been ahead of ours."""
        self.issues = {issue["number"]: issue for issue in issues}
        self._ids = itertools.count(10_000)
        newest = max(parse_time(issue["updated_at"]) for issue in issues)
        self.ahead = max(newest - time.time(), 0) + 60

    def pass_time(self):
        self.ahead += 5

    def open_issue(self, by, title, body):
        number = len(self.issues) + 1
        self.issues[number] = {
            "number": number,
            "title": title,
            "body": body or None,
            "state": "open",
            "user": {"login": by},
            "labels": [],
            "html_url": f"{self.url}/{self.repo}/issues/{number}",
            "updated_at": self._now(),
            "_comments": [],
            "_events": [],
            "_reviews": [],
        }
        return number

    def label(self, by, number, name="craze"):
        event = {"event": "labeled", "actor": {"login": by}, "label": {"name": name}}
        self.issues[number]["_events"].append(self._stamped(event))
        self.edit(by, number, labels=[*self.issues[number]["labels"], {"name": name}])

    def unlabel(self, by, number):
        self.edit(by, number, labels=[])

    def edit(self, by, number, **changes):
        self.issues[number].update(changes, updated_at=self._now())
        if "body" in changes:
            self.issues[number]["_edited_at"] = self._now()
        if "title" in changes:
            self.issues[number]["_events"].append(self._stamped({"event": "renamed"}))

    def comment(self, by, number, body):
        self.issues[number]["_comments"].append(
            self._stamped({"body": body, "user": {"login": by}})
        )
        self.edit(by, number)

    def request_changes(self, by, pull, body, path, remark):
        self.review(by, pull, body, path, remark, "CHANGES_REQUESTED")

    def review(self, by, pull, body, path, remark, state="COMMENTED"):
        user = {"login": by}
        remarks = [self._stamped({"body": remark, "path": path, "diff_hunk": "@@", "user": user})]
        review = {"state": state, "body": body, "user": user, "_remarks": remarks}
        self.issues[pull]["_reviews"].append(self._stamped(review, "submitted_at"))

    def open_pull(self, branch, title="A change", draft=False, body=""):
        number = self.open_issue("bot", title, body)
        self.issues[number].update(pull_request={}, draft=draft, _branch=branch)
        return number

    def merge(self, number, keep_branch=False):
        """Squash a pull request onto a main that has not moved, and delete its branch."""
        branch = self._pull(self.issues[number])["head"]["ref"]
        squash = git(self.bare, "commit-tree", f"{branch}^{{tree}}", "-p", "main", "-m", "Squash")
        git(self.bare, "update-ref", "refs/heads/main", squash)
        self.edit("member", number, state="closed", merged_at=self._now())
        if not keep_branch:
            git(self.bare, "branch", "-D", branch)

    def push(self, folder, branch):
        git(folder, "push", "-q", self.bare, branch)

    def set_status(self, sha, state, context="test"):
        self.statuses.setdefault(sha, {})[context] = state

    def fail_job(self, sha, name, log):
        """A run of Actions with one job, which is a check run too."""
        number = next(self._ids)
        run = {"id": number, "name": name, "status": "completed", "conclusion": "failure"}
        run["html_url"], self.logs[number] = f"{self.url}/{self.repo}/actions/runs/{number}", log
        for listed in (self.runs, self.check_runs):
            listed.setdefault(sha, []).append(run)

    def line_posts(self, pull):
        reviews = (each for each in self.issues[pull]["_reviews"] if each["user"]["login"] == "bot")
        return [remark["body"] for each in reviews for remark in each["_remarks"]]

    def posts(self, number):
        comments = self.issues[number]["_comments"]
        return [each["body"] for each in comments if each["user"]["login"] == "bot"]

    def pulls(self):
        return [self._pull(each) for each in list(self.issues.values()) if "_branch" in each]

    def read(self, sha, path):
        return git(self.bare, "show", f"{sha}:{path}")

    def revoke(self):
        self.token = "another"

    def serve(self, exchange):
        parts = urlsplit(exchange.path)
        self.requests.append((exchange.command, parts.path, exchange.headers))
        if self.canned:
            return exchange.answer(*self.canned.pop(0))
        if parts.path.startswith("/log-store/"):
            if "authorization" in exchange.headers:
                return exchange.answer(400, b"The address is signed already")
            return exchange.answer(200, self.logs[int(parts.path.split("/")[2])].encode())
        if not parts.path.startswith("/api/"):
            return self._serve_git(exchange, parts)
        if exchange.headers["authorization"] != f"Bearer {self.token}":
            return exchange.answer(401, {"message": "Bad credentials"})
        path = parts.path.removeprefix("/api/v3").removeprefix(f"/repos/{self.repo}")
        route = f"{exchange.command} {re.sub(r'/([0-9]+|[0-9a-f]{40})(?=/|$)', '/N', path)}"
        query = dict(parse_qsl(parts.query))
        if any(part in path for part in self.forbidden):
            refusal = {"message": "Resource not accessible by personal access token"}
            return exchange.answer(403, refusal)
        if route == "GET /actions/jobs/N/logs":
            return exchange.answer(302, b"", {"location": f"/log-store/{path.split('/')[3]}"})
        if route == "POST /api/graphql":
            issue = self.issues[json.loads(exchange.body)["variables"]["number"]]
            edited = {"lastEditedAt": issue.get("_edited_at")}
            return exchange.answer(200, {"data": {"repository": {"issue": edited}}})
        with self._lock:
            try:
                github_rules.check(self, route, path.split("/"), exchange)
                if exchange.command == "GET":
                    document = self._get(route, path.split("/"), query)
                else:
                    document = self._write(
                        route, path.split("/"), json.loads(exchange.body or "{}")
                    )
            except github_rules.Refusal as refusal:
                return exchange.answer(*refusal.args)
            except KeyError:
                return exchange.answer(404, {"message": "Not Found"})
        size = min(int(query.get("per_page", 30)), 100)
        _answer_page(exchange, document, int(query.get("page", 1)), size)

    def _get(self, route, words, query):
        issue = self.issues[int(words[2])] if re.match("GET /(issues|pulls)/N", route) else None
        if found := re.fullmatch(r"GET /collaborators/(.+)/permission", route):
            return {"permission": "write" if found[1] in MEMBERS else "read"}
        return {
            "GET /user": lambda: {"login": "bot"},
            "GET ": lambda: {"default_branch": "main", "permissions": {"push": True}},
            "GET /labels": lambda: self._labels,
            "GET /issues": lambda: self._matching(query),
            "GET /issues/N": lambda: _public(issue),
            "GET /issues/N/comments": lambda: issue["_comments"],
            "GET /issues/N/events": lambda: issue["_events"],
            "GET /pulls": lambda: [
                each
                for each in self.pulls()
                if (f"owner:{each['head']['ref']}", each["state"])
                == (query["head"], query["state"])
            ],
            "GET /pulls/N": lambda: self._pull(issue),
            "GET /pulls/N/reviews": lambda: [*map(_public, issue["_reviews"])],
            "GET /pulls/N/reviews/N/comments": lambda: next(
                each["_remarks"] for each in issue["_reviews"] if each["id"] == int(words[4])
            ),
            "GET /commits/N/status": lambda: {
                "state": "pending",
                "statuses": [
                    {"context": context, "state": state, "target_url": "https://ci.example/7"}
                    for context, state in list(self.statuses.get(words[2], {}).items())
                ],
            },
            "GET /commits/N/check-runs": lambda: {"check_runs": self.check_runs.get(words[2], [])},
            "GET /commits/main/check-runs": lambda: {"check_runs": []},
            "GET /actions/runs": lambda: {"workflow_runs": self.runs.get(query["head_sha"], [])},
            "GET /actions/runs/N/jobs": lambda: {
                "jobs": [
                    run for runs in self.runs.values() for run in runs if run["id"] == int(words[3])
                ]
            },
        }[route]()

    def _write(self, route, words, body):
        match route:
            case "POST /labels":
                self._labels.append({"id": next(self._ids), "name": body["name"]})
                return self._labels[-1]
            case "POST /issues":
                number = self.open_issue("bot", body["title"], body["body"])
                for name in body["labels"]:
                    self.label("bot", number, name)
                return _public(self.issues[number])
            case "POST /issues/N/labels":
                for name in body["labels"]:
                    self.label("bot", int(words[2]), name)
                return self.issues[int(words[2])]["labels"]
            case _ if route.startswith("DELETE /issues/N/labels/"):
                labels = self.issues[int(words[2])]["labels"]
                kept = [each for each in labels if each["name"] != unquote(words[4])]
                if kept == labels:
                    raise KeyError(route)
                self.edit("bot", int(words[2]), labels=kept)
                return kept
            case "PATCH /issues/N":
                self.edit("bot", int(words[2]), **body)
                return _public(self.issues[int(words[2])])
            case "POST /issues/N/comments":
                self.comment("bot", int(words[2]), body["body"])
                return self.issues[int(words[2])]["_comments"][-1]
            case "PATCH /issues/comments/N":
                comments = {e["id"]: e for on in self.issues.values() for e in on["_comments"]}
                comments[int(words[3])].update(body)
                return comments[int(words[3])]
            case "POST /pulls/N/comments/N/replies":
                reviews = self.issues[int(words[2])]["_reviews"]
                asked = {e["id"]: e for each in reviews for e in each["_remarks"]}[int(words[4])]
                self.review("bot", int(words[2]), "", asked["path"], body["body"])
                reviews[-1]["_remarks"][0]["in_reply_to_id"] = asked["id"]
                return reviews[-1]["_remarks"][0]
            case "PATCH /pulls/N":
                self.edit("bot", int(words[2]), **body)
                return self._pull(self.issues[int(words[2])])
            case "POST /pulls":
                draft = body.get("draft", False)
                number = self.open_pull(body["head"], body["title"], draft, body["body"])
                return self._pull(self.issues[number])
        raise KeyError(route)

    def _matching(self, query):
        since = parse_time(query["since"]) if "since" in query else 0
        wanted = set(filter(None, query.get("labels", "").lower().split(",")))
        return [
            _public(each)
            for each in reversed(list(self.issues.values()))
            if query["state"] in ("all", each["state"])
            and wanted <= {label["name"].lower() for label in each["labels"]}
            and parse_time(each["updated_at"]) >= since
        ]

    def _pull(self, issue):
        if issue["state"] == "open" or "_sha" not in issue:
            issue["_sha"] = (self.bare / "refs" / "heads" / issue["_branch"]).read_text().strip()
        head = {"ref": issue["_branch"], "sha": issue["_sha"], "repo": {"id": 1}}
        return _public(issue) | {"head": head, "base": {"ref": "main", "repo": {"id": 1}}}

    def _serve_git(self, exchange, parts):
        expected = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        if exchange.headers["authorization"] != f"Basic {expected}":
            return exchange.answer(401, b"", {"www-authenticate": 'Basic realm="GitHub"'})
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "GIT_CONFIG_PARAMETERS": "'receive.hideRefs=refs/pull'",
            "REQUEST_METHOD": exchange.command,
            "PATH_INFO": parts.path,
            "QUERY_STRING": parts.query,
            "CONTENT_TYPE": exchange.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": exchange.headers.get("content-encoding", ""),
        }
        ran = subprocess.run(
            ["git", "http-backend"], input=exchange.body, env=env, capture_output=True
        )
        head, _, body = ran.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ") for line in head.decode().lower().splitlines())
        exchange.answer(int(headers.pop("status", "200")[:3]), body, headers)

    def _stamped(self, document, key="created_at"):
        return document | {"id": next(self._ids), key: self._now()}

    def _now(self):
        return format_time(int(time.time() + self.ahead))


def _public(document):
    return {key: value for key, value in document.items() if not key.startswith("_")}


def _answer_page(exchange, document, page, size):
    headers = {}
    inside = [each for each in _WRAPPERS if each in document]
    if isinstance(items := document[inside[0]] if inside else document, list):
        if len(items) > page * size:
            headers["link"] = f'<{exchange.path}>; rel="next"'
        items = items[(page - 1) * size : page * size]
        document = document | {inside[0]: items} if inside else items
    headers["etag"] = f'"{hashlib.sha1(json.dumps(document).encode()).hexdigest()}"'
    if exchange.headers["if-none-match"] == headers["etag"]:
        return exchange.begin(304, headers)
    exchange.answer(200 if exchange.command != "POST" else 201, document, headers)
