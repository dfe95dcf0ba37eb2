import itertools
import time


class Message:
    fields = []  # noqa: RUF012

    def __init__(self, line):
        for part in line.split(";"):
            name, value = part.split("=")
            self.fields.append({"name": name, "value": value})


def receive(sequence):
    time.sleep(0.003)
    if sequence % 16 == 0:
        return "PING"
    return ";".join(f"tag{n}={sequence * n:012d}" for n in range(20))


counter = itertools.count()
handled = 0
while handled < 2000:
    line = receive(next(counter))
    if line == "PING":
        continue
    Message(line)
    handled += 1
print(handled, "messages")
