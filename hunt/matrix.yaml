# yaml-language-server: $schema=../src/leakmatrix/matrix/schema.json
# Wide sweeps over the newest releases, outside the suite. See README.md.
python: "3.12"
drivers:
  "580": {runs-on: [self-hosted, gpu, nvidia-580]}

libraries:
  opencl-calls: &pyopencl
    package: pyopencl
    icds: [pocl-pthreads, intel-cpu, rusticl, oclgrind, nvidia, pocl-cuda]
    with: [mako]
    scenarios: [pyopencl/calls.py]

  opencl-programs:
    <<: *pyopencl
    scenarios: [pyopencl/programs.py, pyopencl/unwrapped.py]

  tinygrad:
    icds: [pocl-pthreads, intel-cpu]
    conda-with: &clang [clang-23]  # safe_save starts the CPU back end
    env: {DEV: CL, CC: clang-23}
    scenarios: [tinygrad]

  tinygrad-cuda:
    package: tinygrad
    gpu: true
    with: [nvidia-cuda-nvrtc==13.0.88]
    conda-with: *clang
    env: {DEV: CUDA, CC: clang-23}
    scenarios: [tinygrad]

  loopy:
    icds: [pocl-pthreads]
    with: [pyopencl, arraycontext]
    scenarios: [loopy]

  torch:
    scenarios: [../scenarios/torch/eager_cond.py, cuda/torch_tools.py]
    icds: [none]
    env: {TENSOR_DEVICE: cpu}

  numba:
    package: numba-cuda
    gpu: true
    with: ["numba-cuda[cu13]"]
    scenarios: [../scenarios/numba, cuda/numba_kernels.py]
