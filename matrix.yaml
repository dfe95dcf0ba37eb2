# The suite: five public leak reports, the OpenCL life cycles, and planted leaks that test the
# meters. The cells that need gigabytes of CUDA libraries are in matrix-cuda.yaml.
python: "3.12"
drivers:
  "580": {runs-on: [self-hosted, gpu, nvidia-580]}
icds: [nvidia, pocl-cuda, pocl-pthreads@7.1]

libraries:
  pyopencl:
    versions: [2026.1.5]
    icds: [nvidia, pocl-cuda, pocl-pthreads@6.0, pocl-pthreads@7.1]
    scenarios: [scenarios/pyopencl]

  arraycontext:
    versions: [2021.1]
    with: [pyopencl==2026.1.5]
    scenarios: [scenarios/arraycontext]

  tinygrad:
    versions: [0.12.0, 0.13.0]
    icds: [nvidia, pocl-pthreads@7.1]
    with: [nvidia-cuda-nvrtc==13.0.88]
    variants:
      opencl: {DEV: CL}
      cuda: {DEV: CUDA}
    scenarios: [scenarios/tinygrad]

  torch:
    conda: pytorch-cpu
    versions: [2.9.1, 2.10.0]
    icds: [none]
    conda-with: [nomkl]
    scenarios: [scenarios/torch]

  ztensor-model:
    package: none
    conda-with: [go-nocgo, gxx, opencl-headers]
    scenarios: [scenarios/ztensor]

  arrayfire-model:
    package: none
    conda-with: [go-nocgo, gxx, opencl-headers]
    scenarios: [scenarios/arrayfire/threads_on_opencl.py]

  planted:
    package: pyopencl
    versions: [2026.1.5]
    scenarios: [scenarios/planted]

exclude:
  - {variant: cuda, icd: pocl-pthreads}

known-leaks:
  - scenario: [context_with_kernel, context_with_operation]
    icd: pocl-pthreads
    link: https://github.com/inducer/arraycontext/issues/196
    up-to: {heap: 3 MiB, cl-objects: 3}
  - scenario: [context_with_kernel, context_with_operation]
    icd: [nvidia, pocl-cuda]
    link: https://github.com/inducer/arraycontext/issues/196
  - scenario: context_with_svm
    icd: pocl-pthreads@6.0
    link: https://github.com/inducer/arraycontext/issues/196
    up-to: {heap: 6 KiB}
  - scenario: context_with_svm
    icd: nvidia
    link: https://github.com/inducer/arraycontext/issues/196
    up-to: {mapped: 2.1 GiB}
  - {scenario: programs, icd: pocl-cuda, up-to: {heap: 1 KiB}}
  - scenario: pocl_svm_enqueue_free
    icd: pocl-pthreads@6.0
    link: https://github.com/pocl/pocl/commit/fab7527
    up-to: {heap: 1 KiB}
  - scenario: pocl_image_from_buffer
    icd: pocl-pthreads@6.0
    link: https://github.com/pocl/pocl/commit/42a51c8
    up-to: {heap: 64 B}

  - scenario: moving_slice
  - {scenario: constant_slice, up-to: {heap: 1 KiB}}
  - scenario: constant_slice_alone
    version: ">=0.13"

  - scenario: export_fp8
    version: "<2.10"
    link: https://github.com/pytorch/pytorch/issues/171820
    up-to: {heap: 1.1 MiB}
  - scenario: export_bits8
    link: https://github.com/pytorch/pytorch/issues/171820
    up-to: {heap: 1.1 MiB}

  - scenario: ignored_destination
    link: https://github.com/zerfoo/ztensor/pull/85

  - scenario: "*_leak_*"
    library: planted
