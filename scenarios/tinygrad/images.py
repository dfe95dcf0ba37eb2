"""Launch a kernel that reads its buffers as images. See README.md."""

from tinygrad import Context, Device, Tensor

from leakmatrix import require, scenario

require(Device.DEFAULT == "CL", "needs the OpenCL back end")


@scenario(controls={"no images": {"image": 0}}, budget=10, steps=100)
def image_launch(image=1):
    extensions = getattr(Device["CL"], "device_exts", ())
    require("cl_khr_image2d_from_buffer" in extensions, "the device makes no images of buffers")
    matrix = Tensor.ones(64, 64).contiguous().realize()
    with Context(IMAGE=image):
        yield lambda: (matrix @ matrix).tolist()
