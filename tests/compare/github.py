"""What the workflows ask of GitHub's API and of Pages, served on loopback."""

import base64
import http.server
import json
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

REPOSITORY = "owner/name"
PER_PAGE = 2
LOGIN = base64.b64encode(b"x-access-token:made-up").decode()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        if address.path.endswith("/info/refs"):
            return self.git()
        if not address.path.endswith("/comments"):
            return self.answer(*server.answers.get(address.path, (404, "")))
        page = int(parse_qs(address.query).get("page", [1])[0])
        link = f'<{server.url}{address.path}?page={page + 1}>; rel="next"'
        more = {"Link": link} if server.comments[page * PER_PAGE :] else {}
        return self.answer(
            200, json.dumps(server.comments[: page * PER_PAGE][(page - 1) * PER_PAGE :]), more
        )

    def do_POST(self):
        if self.path.endswith("-pack"):
            return self.git()
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/pages/deployments"):
            return self.deploy(sent)
        body = sent["body"]
        self.server.writes.append(self.command)
        if not self.server.writable or self.headers["Authorization"] != "Bearer made-up":
            return self.answer(403, "{}")
        if self.command == "PATCH":
            self.server.comments[int(re.search(r"/issues/comments/(\d+)$", self.path)[1])][
                "body"
            ] = body
        else:
            add_comment(self.server, body, "Bot")
        return self.answer(200, "{}")

    do_PATCH = do_POST

    def git(self):
        """The repositories under `root` are private."""
        if self.headers.get_all("Authorization") != [f"Basic {LOGIN}"]:
            return self.answer(401, "", {"WWW-Authenticate": "Basic"})
        address = urlsplit(self.path)
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH": os.environ["PATH"],
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "token",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.run(
            ["git", "http-backend"], input=sent, env=variables, stdout=subprocess.PIPE
        )
        self.send_response(200)
        self.flush_headers()
        return self.wfile.write(answer.stdout)

    def deploy(self, sent):
        """As Pages is reported to: it takes only a commit, and ignores one that it has had."""
        server, commit = self.server, sent["pages_build_version"]
        known = subprocess.run(["git", "-C", server.repository, "cat-file", "-e", commit])
        if known.returncode or sent["oidc_token"] != "proof":
            return self.answer(404, "{}")
        server.deployed.setdefault(commit, sent["artifact_id"])
        server.answers[f"{self.path}/{commit}"] = (200, json.dumps({"status": server.fate}))
        return self.answer(200, json.dumps({"id": commit, "page_url": f"{server.url}/site/"}))

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for header in (headers or {}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def add_comment(server, body, author):
    server.comments.append({"id": len(server.comments), "body": body, "user": {"type": author}})


def pages(server, build_type="workflow", public=True, deployed_by=None):
    """`deployed_by` is the name of the workflow that published last."""
    answers = {
        "pages": {"html_url": f"{server.url}/site/", "build_type": build_type, "public": public},
        "deployments": [{"id": 5}] if deployed_by else [],
        "deployments/5/statuses": [{"log_url": f"{server.url}/{REPOSITORY}/actions/runs/8/job/9"}],
        "actions/runs/8": {"name": deployed_by},
    }
    for path, answer in answers.items():
        server.answers[f"/repos/{REPOSITORY}/{path}"] = (200, json.dumps(answer))


@contextmanager
def serving():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.answers, server.comments, server.writes, server.writable = {}, [], [], True
        server.deployed, server.fate = {}, "succeed"
        server.answers["/oidc"] = (200, '{"value": "proof"}')
        pages(server)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def pull_request(*, fork=False, labels=(), head="1" * 40, base="2" * 40):
    ours = {"id": 1, "full_name": REPOSITORY}
    theirs = {"id": 2, "full_name": "stranger/name"} if fork else ours
    return {
        "action": "synchronize",
        "number": 7,
        "repository": ours | {"default_branch": "main"},
        "pull_request": {
            "number": 7,
            "labels": [{"name": label} for label in labels],
            "head": {"sha": head, "ref": "change", "repo": theirs},
            "base": {"sha": base, "ref": "main", "repo": ours},
        },
    }
