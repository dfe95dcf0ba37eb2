python: "3.12"
drivers:
  "580": {runs-on: [self-hosted, gpu, nvidia-580]}
icds: [nvidia, pocl-cuda, pocl-pthreads@7.1]

libraries:
  pyopencl:
    versions: [2026.1.5]
    icds: [nvidia, pocl-cuda, pocl-pthreads@6.0, pocl-pthreads@7.1]
    scenarios: [scenarios]

  arraycontext:
    versions: [2021.1]
    with: [pyopencl==2026.1.5]
    scenarios: [scenarios]

  ztensor-model:
    package: none
    conda-with: [go-nocgo, gxx, opencl-headers]
    scenarios: [scenarios]

  arrayfire-model:
    package: none
    conda-with: [go-nocgo, gxx, opencl-headers]
    scenarios: [scenarios]

  tinygrad:
    versions: [0.12.0, 0.13.0]
    icds: [nvidia, pocl-pthreads@7.1]
    with: [nvidia-cuda-nvrtc==13.0.88]
    variants:
      opencl: {DEV: CL}
      cuda: {DEV: CUDA}
    scenarios: [scenarios]

  torch:
    conda: pytorch-cpu
    versions: [2.9.1, 2.10.0]
    icds: [none]
    conda-with: [nomkl]
    scenarios: [scenarios]

  planted:
    package: pyopencl
    versions: [2026.1.5]
    scenarios: [scenarios]

exclude:
  - {variant: cuda, icd: pocl-pthreads}
