import queue
import sched
import threading
import time


class Client:
    def __init__(self):
        self.outbox = queue.Queue()
        threading.Thread(target=self.sender, daemon=True).start()

    def sender(self):
        while True:
            self.outbox.get()
            self.outbox.task_done()

    def send(self, message):
        self.outbox.put(message)
        self.outbox.join()


def report(remaining):
    Client().send({"remaining": remaining})
    if remaining:
        scheduler.enter(0.06, 1, report, (remaining - 1,))


scheduler = sched.scheduler(time.monotonic, time.sleep)
scheduler.enter(0, 1, report, (120,))
scheduler.run()
