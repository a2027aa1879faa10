"""The requests that GitHub refuses, as its manual and its users' reports describe them."""

import json
import re
import subprocess

_LONGEST = {"title": 256, "body": 65_536, "name": 50}
_REQUIRED = {
    "POST /issues": ("title",),
    "POST /labels": ("name",),
    "POST /pulls": ("title", "head", "base"),
    "POST /issues/N/comments": ("body",),
    "PATCH /issues/comments/N": ("body",),
    "POST /pulls/N/comments/N/replies": ("body",),
}


class Refusal(Exception):
    """Its arguments are a status and a document."""


def check(github, route, words, exchange):
    """Raise `Refusal`, or `KeyError` for a 404."""
    if not exchange.headers["user-agent"]:
        raise Refusal(403, {"message": "Request forbidden by administrative rules"})
    if exchange.headers.get("x-github-api-version", "2022-11-28") != "2022-11-28":
        raise Refusal(400, {"message": "Bad Request"})
    issue = github.issues[int(words[2])] if re.match(r"\w+ /(issues|pulls)/N", route) else {}
    if " /pulls/N" in route and "pull_request" not in issue:
        raise KeyError(route)
    if exchange.command not in ("POST", "PATCH"):
        return
    body = json.loads(exchange.body)
    _check_fields(route, body)
    match route:
        case "POST /issues/N/comments" if issue.get("locked"):
            raise Refusal(403, {"message": "Unable to create comment because issue is locked."})
        case "POST /labels" if body["name"].lower() in {e["name"].lower() for e in github._labels}:
            raise _invalid(field="name", code="already_exists")
        case "POST /pulls":
            _check_pull(github, body)
        case "POST /pulls/N/comments/N/replies":
            remarks = {e["id"]: e for each in issue["_reviews"] for e in each["_remarks"]}
            if remarks[int(words[4])].get("in_reply_to_id"):
                raise _invalid(field="in_reply_to", code="invalid")


def _check_fields(route, body):
    for name in _REQUIRED.get(route, ()):
        if not body.get(name, "").strip():
            raise _invalid(field=name, code="missing_field")
    for name, most in _LONGEST.items():
        if len(body.get(name) or "") > most:
            raise _invalid(message=f"{name} is too long (maximum is {most} characters)")
    if body.get("state", "open") not in ("open", "closed"):
        raise _invalid(field="state", code="invalid")
    if not re.fullmatch("[0-9a-fA-F]{6}", body.get("color", "ffffff")):
        raise _invalid(field="color", code="invalid")


def _check_pull(github, body):
    head, base = body["head"].removeprefix("owner:"), body["base"]
    for name, branch in (("head", head), ("base", base)):
        if not (github.bare / "refs" / "heads" / branch).exists() and branch != "main":
            raise _invalid(field=name, code="invalid")
    if any(each["state"] == "open" and each["head"]["ref"] == head for each in github.pulls()):
        raise _invalid(message=f"A pull request already exists for owner:{head}.")
    is_merged = ["git", "-C", github.bare, "merge-base", "--is-ancestor", head, base]
    if not subprocess.run(is_merged).returncode:
        raise _invalid(message=f"No commits between {base} and {head}")
    if body.get("draft") and not github.has_drafts:
        raise _invalid(message="Draft pull requests are not supported in this repository.")


def _invalid(**error):
    return Refusal(422, {"message": "Validation Failed", "errors": [{"code": "custom", **error}]})
