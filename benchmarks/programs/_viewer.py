"""Stands for a library that owns the main loop."""

import time


class Window:
    def __init__(self):
        self._listeners = {"resize": []}

    def connect(self, event, callback):
        self._listeners[event].append(callback)

    def run(self, draw, frames, fps=60):
        frame = 0
        while frame < frames:
            draw(self, frame)
            frame += 1
            time.sleep(1 / fps)
