import logging
import time

log = logging.getLogger("worker")
log.setLevel(logging.INFO)


class TailHandler(logging.Handler):
    """Keeps a job's last warning, for the failure mail."""

    def __init__(self, size=48 * 1024):
        super().__init__(logging.WARNING)
        self.tail = bytearray(b" " * size)

    def emit(self, record):
        text = self.format(record).encode()
        self.tail[: len(text)] = text


def run_job(number):
    log.addHandler(TailHandler())
    log.info("starting job %d", number)
    time.sleep(0.012)
    log.info("finished job %d", number)


def main():
    for number in range(550):
        run_job(number)


if __name__ == "__main__":
    main()
