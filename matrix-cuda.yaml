# The rest of the suite: cells that need a GPU and gigabytes of CUDA libraries.
python: "3.12"
drivers:
  "580": {runs-on: [self-hosted, gpu, nvidia-580]}
icds: [nvidia]

libraries:
  torch:
    versions: [2.9.1, 2.11.0]
    variants:
      cuda: {TENSOR_DEVICE: cuda}
    scenarios: [scenarios/torch]

  cutile:
    package: cuda-tile
    versions: [1.0.0]
    against: {torch: [2.9.1, 2.11.0]}
    with: [nvidia-cuda-tileiras==13.3.36, nvidia-cuda-nvcc==13.3.33, nvidia-nvvm==13.3.33]
    scenarios: [scenarios/cutile]

  arrayfire-model:
    package: none
    conda-with: [gxx, libcublas-dev, cuda-cudart-dev, cuda-crt, cuda-version=12.9]
    variants:
      cublas: {}
    scenarios: [scenarios/arrayfire/threads_on_cublas.py]

known-leaks:
  - scenario: [export_fp8, export_bits8]
    version: 2.9.1
    link: https://github.com/pytorch/pytorch/issues/171820
    up-to: &one-tensor {device: 1.1 MiB, mapped: 1.1 MiB, heap: 4 KiB}
  - scenario: launch_fp8
    dependency: torch==2.9.1
    link: https://github.com/NVIDIA/cutile-python/issues/51
    up-to: *one-tensor
  - scenario: threads_on_cublas
    link: https://github.com/arrayfire/arrayfire/issues/3286
    up-to: {device: 70 MiB, mapped: 70 MiB, heap: 128 KiB}
