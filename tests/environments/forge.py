"""A private server of git repositories, their LFS objects and plain files, on loopback."""

import base64
import http.server
import json
import os
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from environments.servers import serving


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


@contextmanager
def forge(folder, admits):
    """`admits` is given each request's path and logins. A refusal repeats them, as some do."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def handle_any(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            logins, url = self.headers.get_all("Authorization") or [], urlsplit(self.path)
            if not admits(self.path, logins):
                self.answer(
                    f"no: {self.path} {logins}".encode(), 401, **{"WWW-Authenticate": "Basic"}
                )
            elif url.path.endswith("/objects/batch"):
                self.locate(url.path.partition("/info/lfs")[0], json.loads(body))
            elif url.path.endswith(("/info/refs", "/git-upload-pack")):
                self.git(url, body)
            else:
                getattr(http.server.SimpleHTTPRequestHandler, f"do_{self.command}")(self)

        do_GET = do_HEAD = do_POST = handle_any

        def answer(self, body, status=200, **headers):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def locate(self, repository, batch):
            for each in batch["objects"]:
                name = f"{each['oid'][:2]}/{each['oid'][2:4]}/{each['oid']}"
                link = f"http://{self.headers['Host']}{repository}/.git/lfs/objects/{name}"
                each["actions"] = {"download": {"href": link}}
            self.answer(json.dumps(batch).encode(), **{"Content-Type": "application/json"})

        def git(self, url, body):
            variables = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": url.path,
                "QUERY_STRING": url.query,
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
                "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            }
            reply = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
            head, _, content = reply.partition(b"\r\n\r\n")
            self.answer(content, **dict(line.split(": ") for line in head.decode().splitlines()))

    with serving(Handler) as url:
        yield url
