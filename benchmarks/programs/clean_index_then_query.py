import random
import time


def read_documents(count):
    for number in range(count):
        if number % 500 == 0:
            time.sleep(0.02)
        yield number, f"document {number} " * 20


class Index:
    def __init__(self, documents):
        self.by_id = {}
        for number, text in documents:
            self.by_id[number] = {"text": text, "length": len(text)}

    def words(self, number):
        return len(self.by_id[number]["text"].split())


index = Index(read_documents(50000))
total = 0
for _ in range(1300):
    total += index.words(random.randrange(50000))
    time.sleep(0.004)
print(total)
