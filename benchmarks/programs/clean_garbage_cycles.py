import time


class Node:
    def __init__(self, parent=None):
        self.parent = parent
        self.children = []
        self.text = bytearray(b"x" * 2048)
        if parent:
            parent.children.append(self)


def count_paragraphs(size):
    root = Node()
    for _ in range(size):
        Node(root)
    return len(root.children)


pages = paragraphs = 0
while pages < 1500:
    paragraphs += count_paragraphs(12)
    pages += 1
    time.sleep(0.004)
print(paragraphs)
