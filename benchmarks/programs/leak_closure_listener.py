import numpy as np
from _viewer import Window


def draw(window, frame):
    image = np.full((240, 320, 3), frame % 256, dtype=np.uint8)

    def on_resize(width, height):
        return image[:height, :width]

    window.connect("resize", on_resize)


if __name__ == "__main__":
    Window().run(draw, frames=400)
