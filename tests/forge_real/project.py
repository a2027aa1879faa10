"""A repository on the real Gitea, with the methods that the GitHub mock has."""

import base64
import secrets
import time

from tests.forge_real.gitea import PASSWORD
from tests.support.repository import git
from tests.support.waiting import wait_until


class Project:
    kind = "gitea"

    def __init__(self, gitea):
        self._gitea, self.url = gitea, gitea.url
        name = f"project-{secrets.token_hex(3)}"
        self.repo, self._token = f"owner/{name}", gitea.token("bot")
        self.token = self._token["sha1"]
        wanted = {"name": name, "auto_init": True, "default_branch": "main"}
        gitea.call("owner", "POST", "/user/repos", wanted)
        for user in ("member", "bot"):
            self.call("owner", "PUT", f"/collaborators/{user}", {"permission": "write"})
        self._label = self.call("owner", "POST", "/labels", {"name": "craze", "color": "ffffff"})

    def call(self, user, method, path, body=None):
        return self._gitea.call(user, method, f"/repos/{self.repo}{path}", body)

    def clone(self, folder):
        git(folder, "clone", "-q", f"{self.url}/{self.repo}.git", ".")

    def push(self, folder, branch):
        url = self.url.replace("//", f"//member:{PASSWORD}@")
        git(folder, "push", "-q", f"{url}/{self.repo}.git", branch)

    def pass_time(self):
        time.sleep(2)  # Its dates are whole seconds of the real clock.

    def open_issue(self, by, title, body):
        return self.call(by, "POST", "/issues", {"title": title, "body": body})["number"]

    def label(self, by, number):
        self.call(by, "POST", f"/issues/{number}/labels", {"labels": [self._label["id"]]})

    def unlabel(self, by, number):
        self.call(by, "DELETE", f"/issues/{number}/labels/{self._label['id']}")

    def edit(self, by, number, **changes):
        self.call(by, "PATCH", f"/issues/{number}", changes)

    def comment(self, by, number, body):
        self.call(by, "POST", f"/issues/{number}/comments", {"body": body})

    def request_changes(self, by, pull, body, path, remark):
        self.review(by, pull, body, path, remark, "REQUEST_CHANGES")

    def review(self, by, pull, body, path, remark, event="COMMENT"):
        remarks = [{"path": path, "body": remark, "new_position": 1}]
        review = {"event": event, "body": body, "comments": remarks}
        self.call(by, "POST", f"/pulls/{pull}/reviews", review)

    def set_status(self, sha, state, context="test"):
        status = {"state": state, "context": context, "target_url": "https://ci.example/7"}
        self.call("owner", "POST", f"/statuses/{sha}", status)

    def line_posts(self, pull):
        reviews = self.call("owner", "GET", f"/pulls/{pull}/reviews")
        paths = (f"/pulls/{pull}/reviews/{each['id']}/comments" for each in reviews)
        lines = (line for path in paths for line in self.call("owner", "GET", path))
        return [each["body"] for each in lines if each["user"]["login"] == "bot"]

    def posts(self, number):
        comments = self.call("owner", "GET", f"/issues/{number}/comments")
        return [each["body"] for each in comments if each["user"]["login"] == "bot"]

    def pulls(self):
        return self.call("owner", "GET", "/pulls?state=all")

    def merge(self, number, keep_branch=False):
        """Gitea refuses while it is still checking for conflicts."""
        wait_until(lambda: self.call("owner", "GET", f"/pulls/{number}")["mergeable"], "mergeable")
        wanted = {"Do": "squash", "delete_branch_after_merge": not keep_branch}
        self.call("owner", "POST", f"/pulls/{number}/merge", wanted)

    def read(self, sha, path):
        content = self.call("owner", "GET", f"/contents/{path}?ref={sha}")["content"]
        return base64.b64decode(content).decode().strip()

    def revoke(self):
        self._gitea.call("bot", "DELETE", f"/users/bot/tokens/{self._token['id']}")
