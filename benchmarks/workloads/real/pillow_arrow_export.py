"""Export a 1 MiB multi-band image through the Arrow C interface and drop the capsules."""

from PIL import Image


def step():
    Image.new("RGBA", (512, 512), "red").__arrow_c_array__()
