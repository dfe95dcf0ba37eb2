"""Serves on a free loopback port, with a thread for each request, and calls itself."""

import http.client
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HITS = Counter()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        HITS[self.path] += 1
        body = self.path.encode() * 4000
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def load_test(server):
    try:
        for n in range(550):
            connection = http.client.HTTPConnection(*server.server_address)
            connection.request("GET", f"/item/{n % 20}")
            connection.getresponse().read()
            connection.close()
            time.sleep(0.01)
    finally:
        server.shutdown()


with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    threading.Thread(target=load_test, args=(server,), daemon=True).start()
    server.serve_forever()
print(HITS.most_common(1))
