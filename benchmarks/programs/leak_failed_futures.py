"""A crawler that runs until it is stopped."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor


class Crawler:
    def __init__(self):
        self.executor = ThreadPoolExecutor(max_workers=4)
        self.in_flight = {}
        self.errors = 0

    def fetch(self, page):
        body = b"<p>" * 12000 + str(page).encode()
        time.sleep(0.004)
        raise ValueError(f"no title in {len(body)} bytes")

    def finished(self, future):
        if future.exception():
            self.errors += 1
            return
        del self.in_flight[future]

    def crawl(self):
        for page in itertools.count():
            future = self.executor.submit(self.fetch, page)
            self.in_flight[future] = page
            future.add_done_callback(self.finished)
            time.sleep(0.01)


Crawler().crawl()
