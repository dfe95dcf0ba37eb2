# This project's own ICDs, beside the built-in ones. A row with a built-in name replaces that one.
#
# library           required: what the .icd file holds, a path or a name that the linker finds
# platform          required: a regular expression for the platform's name and version
# device            a regular expression that the name of every device must match
# conda, apt        its packages. NAME@VERSION pins the first of them
# conda-before      other packages for versions below a given one: {"4": [pocl]}
# script            a file beside this one, which installs what no package has into $CONDA_PREFIX
# env               variables, which become part of the image: put no secret here. PATH, CPATH,
#                   LIBRARY_PATH and LD_LIBRARY_PATH are added to the cell's own
# vendor            whose GPU it needs: nvidia, amd or intel. Without it, the ICD runs on the CPU
# host-driver-only  true leaves it out of cells with a packaged driver
# product           whose version a pin is, for headings: PoCL
# version           a regular expression whose group finds that version in the platform's name and
#                   version. Without it, a pin is checked against the installed package
#
# $PREFIX in `library` and `env` is the cell's own folder.

# An example: ROCm's OpenCL runtime as Debian 13 packages it.
# A library that lists it needs `base-image: debian:13-slim`.
rocm:
  product: ROCm
  vendor: amd
  apt: [rocm-opencl-icd]
  library: libamdocl64.so
  platform: ^AMD Accelerated Parallel Processing
