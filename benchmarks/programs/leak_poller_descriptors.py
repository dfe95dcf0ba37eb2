"""Dies with "Too many open files" after a while."""

import json
import os
import tempfile
import threading
import time


class SpoolWriter(threading.Thread):
    def __init__(self, folder):
        super().__init__(daemon=True)
        self.folder = folder
        self.stopping = threading.Event()

    def publish(self, status):
        _, path = tempfile.mkstemp(dir=self.folder)
        with open(path, "w") as file:
            json.dump(status, file)
        os.replace(path, os.path.join(self.folder, "status.json"))

    def run(self):
        while not self.stopping.wait(0.015):
            self.publish({"time": time.time(), "load": os.getloadavg()})


with tempfile.TemporaryDirectory() as spool:
    writer = SpoolWriter(spool)
    writer.start()
    time.sleep(7)
    writer.stopping.set()
    writer.join()
