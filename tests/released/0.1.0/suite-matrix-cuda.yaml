python: "3.12"
drivers:
  "580": {runs-on: [self-hosted, gpu, nvidia-580]}
icds: [nvidia]

libraries:
  torch:
    versions: [2.9.1, 2.11.0]
    variants:
      cuda: {TENSOR_DEVICE: cuda}
    scenarios: [scenarios]

  cutile:
    package: cuda-tile
    versions: [1.0.0]
    against: {torch: [2.9.1, 2.11.0]}
    with: [nvidia-cuda-tileiras==13.3.36, nvidia-cuda-nvcc==13.3.33, nvidia-nvvm==13.3.33]
    scenarios: [scenarios]

  arrayfire-model:
    package: none
    conda-with: [gxx, libcublas-dev, cuda-cudart-dev, cuda-crt, cuda-version=12.9]
    variants:
      cublas: {}
    scenarios: [scenarios]
