# yaml-language-server: $schema=src/leakmatrix/matrix/schema.json
# The rest of the suite: cells that need a GPU and gigabytes of CUDA libraries, and no OpenCL.
python: "3.12"
drivers:
  "580": {runs-on: [self-hosted, gpu, nvidia-580]}
  590@580: {}
  595@580: {}

libraries:
  torch:
    versions: [2.9.1, 2.11.0, latest]
    gpu: true
    variants: {cuda: {TENSOR_DEVICE: cuda}}
    scenarios:
      - scenarios/torch/dlpack_export.py
      - scenarios/torch/everyday.py
      - scenarios/torch/autograd_hooks.py

  cupy:
    package: cupy-cuda13x
    versions: [14.2.0]
    gpu: true
    with: ["cuda-toolkit[cudart,nvrtc,cublas,cufft,cusolver,cusparse,curand,nvjitlink]==13.0.2"]
    scenarios: [scenarios/cupy]

  jax:
    versions: [0.11.2]
    gpu: true
    with: ["jax[cuda13]"]
    env: {XLA_PYTHON_CLIENT_PREALLOCATE: "false"} # so that it can share a card
    scenarios: [scenarios/jax]

  tinygrad:
    versions: [0.12.0, latest]
    gpu: true
    with: [nvidia-cuda-nvrtc==13.0.88]
    variants: {cuda: {DEV: CUDA}}
    scenarios: [scenarios/tinygrad]

  cutile:
    package: cuda-tile
    versions: [1.0.0, latest]
    gpu: true
    against: {torch: [2.9.1, 2.11.0]}
    with: [nvidia-cuda-tileiras==13.3.36, nvidia-cuda-nvcc==13.3.33, nvidia-nvvm==13.3.33]
    scenarios: [scenarios/cutile]

  arrayfire-model-cublas13: &arrayfire
    package: none
    gpu: true
    against: {nvidia-cublas: [13.0.0.19, 13.1.0.3]}
    conda-with: [gxx]
    scenarios: [scenarios/arrayfire/threads_on_cublas.py]

  arrayfire-model-cublas12: # each major version has a wheel of another name
    <<: *arrayfire
    against: {nvidia-cublas-cu12: [12.1.3.1, 12.9.1.4]}

  planted-cublas:
    section: Planted leaks, which test the meters
    package: nvidia-cublas
    versions: [13.1.0.3]
    gpu: true
    scenarios: [scenarios/planted/cublas_handle.py]

exclude:
  - {library: cutile, driver: [590@580, 595@580]} # the package lacks its compiler: docs/matrix.md
  - {library: cutile, version: latest, dependency: torch==2.9.1}

known-leaks:
  # scenarios/tinygrad/README.md
  - scenario: moving_slice
    report: &slice "tinygrad: assigning to a slice (host memory only)"
    up-to: {heap: 256 KiB, device: 128 KiB, cuda-objects: 6}
  - {scenario: [fed_back, generation], version: ">=0.14", up-to: {cuda-objects: 1.1, heap: 1 KiB}}
  - {scenario: constant_slice, version: ">=0.14", report: *slice, up-to: {heap: 4 KiB}}
  - {scenario: constant_slice, report: *slice, up-to: {heap: 1 KiB}}
  - {scenario: constant_slice_alone, version: ">=0.13", report: *slice, up-to: {heap: 1 MiB}}
  - {scenario: frozen_layer, version: ">=0.13", up-to: {pool: 1.1 MiB, device: 2.2 MiB, heap: 128 KiB}}
  - {scenario: [frozen_layer, gradient_metadata], up-to: {heap: 4 KiB}}

  # scenarios/torch/README.md and scenarios/cutile/README.md
  - {scenario: hooked_parameter, up-to: {pool: 600 KiB, device: 600 KiB, heap: 600 KiB}}
  - {scenario: hook_on_any_gradient, up-to: {heap: 256 B, blocks: 3}} # its dict grows by doubling
  - scenario: offloaded_forward_pass
    link: https://github.com/pytorch/pytorch/issues/115255
    up-to: {heap: 300 KiB}
  - scenario: [export_fp8, export_bits8]
    version: 2.9.1
    link: https://github.com/pytorch/pytorch/issues/171820
    up-to: &one-tensor {device: 1.1 MiB, mapped: 1.1 MiB, heap: 4 KiB}
  - scenario: launch_fp8
    dependency: torch==2.9.1
    link: https://github.com/NVIDIA/cutile-python/issues/51
    up-to: *one-tensor

  # scenarios/planted/README.md
  - scenario: cublas_handle
    up-to: {device: 70 MiB, mapped: 70 MiB, heap: 128 KiB, cuda-objects: 20}
