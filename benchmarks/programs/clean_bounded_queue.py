import queue
import threading
import time

import numpy as np

frames = queue.Queue(maxsize=100)


def capture():
    for n in range(800):
        frames.put(np.full((360, 640), n % 256, dtype=np.uint8))
        time.sleep(0.004)
    frames.put(None)


def encode():
    while (frame := frames.get()) is not None:
        frame[::8, ::8].mean()
        time.sleep(0.01)


threads = [threading.Thread(target=capture), threading.Thread(target=encode)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
