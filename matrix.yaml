# yaml-language-server: $schema=src/leakmatrix/matrix/schema.json
# The suite: five public leak reports, the leaks that we found, the OpenCL life cycles, and last
# the planted leaks that test the meters. Cells that need gigabytes of CUDA libraries are in
# matrix-cuda.yaml.
python: "3.12"
drivers:
  "580": {runs-on: [self-hosted, gpu, nvidia-580]}
  590@580: {}
  595@580: {}
icds: [nvidia, pocl-cuda, pocl-pthreads@7.1]

libraries:
  pyopencl:
    versions: [2026.1.5, latest]
    icds: [nvidia, pocl-cuda, pocl-pthreads@6.0, pocl-pthreads@7.1, intel-cpu, rusticl, oclgrind]
    scenarios: [scenarios/pyopencl]

  tinygrad:
    versions: [0.12.0, 0.13.0, latest]
    icds: [nvidia, pocl-pthreads@7.1]
    variants: {opencl: {DEV: CL}}
    scenarios: [scenarios/tinygrad]

  tinygrad-images: # IMAGE=1 needs an extension that PoCL and NVIDIA's ICD lack
    package: tinygrad
    versions: [0.14.0]
    icds: [intel-cpu]
    env: {DEV: CL}
    scenarios: [scenarios/tinygrad/images.py]

  arraycontext:
    versions: [2021.1]
    with: [pyopencl==2026.1.5]
    scenarios: [scenarios/arraycontext]

  islpy:
    versions: [2026.2.2]
    icds: [none]
    scenarios: [scenarios/loopy]

  torch:
    conda: pytorch-cpu
    versions: [2.9.1, 2.10.0, latest]
    icds: [none]
    conda-with: [nomkl]
    scenarios: [scenarios/torch/dlpack_export.py]

  ztensor-model:
    package: none
    icds: [nvidia, pocl-pthreads@7.1]
    conda-with: [go-nocgo, gxx, opencl-headers]
    scenarios: [scenarios/ztensor]

  arrayfire-model:
    package: none
    icds: [nvidia, pocl-pthreads@7.1]
    conda-with: [go-nocgo, gxx, opencl-headers]
    scenarios: [scenarios/arrayfire/threads_on_opencl.py]

  planted:
    section: &planted Planted leaks, which test the meters
    package: pyopencl
    versions: [2026.1.5]
    scenarios: [scenarios/planted/opencl_buffers.py]

  planted-cuda:
    section: *planted
    package: none
    gpu: true
    icds: [none]
    scenarios: [scenarios/planted/cuda_memory.py]

exclude:
  - {library: pyopencl, version: latest, icd: [nvidia, pocl-cuda, pocl-pthreads@6.0, intel-cpu, rusticl, oclgrind]}
  - {library: tinygrad, version: 0.13.0, icd: pocl-pthreads} # minutes of compiling in the tier pr

known-leaks:
  # scenarios/arraycontext/README.md and scenarios/pyopencl/README.md
  - scenario: &new-context [context_with_kernel, context_with_operation]
    icd: [pocl-pthreads, intel-cpu]
    link: &arraycontext https://github.com/inducer/arraycontext/issues/196
    up-to: {heap: 3 MiB, cl-objects: 3}
  - scenario: *new-context
    icd: pocl-cuda
    link: *arraycontext
    up-to: {device: 1.5 MiB, heap: 3 MiB, cl-objects: 3, cuda-objects: 5}
  - scenario: *new-context
    icd: nvidia
    link: *arraycontext
    up-to: {device: 600 MiB, heap: 30 MiB, resident: 30 MiB, mapped: 3 GiB,
            cl-objects: 3, threads: 8, fds: 24}
  - scenario: context_with_svm
    icd: nvidia
    link: *arraycontext
    up-to: {mapped: 2.1 GiB, heap: 1 KiB, resident: 1 KiB}
  - scenario: context_with_svm
    icd: pocl-pthreads@6.0
    link: *arraycontext
    up-to: {heap: 6 KiB}
  - scenario: pocl_svm_enqueue_free
    icd: pocl-pthreads@6.0
    link: https://github.com/pocl/pocl/commit/fab7527
    up-to: {heap: 1 KiB}
  - scenario: pocl_image_from_buffer
    icd: pocl-pthreads@6.0
    link: https://github.com/pocl/pocl/commit/42a51c8
    up-to: {heap: 64 B}
  - {scenario: programs, up-to: {heap: 1 KiB}}
  - {scenario: programs, icd: oclgrind, up-to: {heap: 4 KiB}}
  - {scenario: svm_rebind, up-to: {cl-objects: 2.2, cuda-objects: 2.2, heap: 4 KiB}}
  - {scenario: sub_devices, up-to: {heap: 64 KiB, mapped: 64 KiB}}
  - {scenario: failed_map, up-to: {heap: 1 KiB}}
  - {scenario: uncached_kernel, up-to: {heap: 4 KiB}}

  # scenarios/pyopencl/README.md: PoCL
  - {scenario: [unified_migrate, unknown_built_in_kernel], icd: "pocl-*", up-to: {heap: 128 B}}

  # scenarios/pyopencl/README.md: Intel's runtime
  - scenario: [write_from_new_thread, replayed_commands, recorded_kernel]
    icd: intel-cpu
    up-to: {heap: 4 KiB}
  - {scenario: released_sub_device, icd: intel-cpu, up-to: {heap: 2 KiB, mapped: 16 KiB}}

  # scenarios/loopy/README.md
  - {scenario: [consumed_argument, returned_string], up-to: {heap: 128 B}}
  - {scenario: [dimension_name, own_context], up-to: {heap: 2 KiB}}

  # scenarios/tinygrad/README.md
  - scenario: moving_slice
    icd: pocl-pthreads
    report: &slice "tinygrad: assigning to a slice (host memory only)"
    up-to: {heap: 6 MiB, cl-objects: 6}
  - {scenario: moving_slice, icd: nvidia, report: *slice, up-to: {heap: 256 KiB, cl-objects: 6}}
  - {scenario: constant_slice, report: *slice, up-to: {heap: 1 KiB}}
  - {scenario: constant_slice_alone, version: ">=0.13", report: *slice, up-to: {heap: 1 MiB}}
  - scenario: frozen_layer
    version: ">=0.13"
    up-to: {pool: 1.1 MiB, cl-bytes: 1.1 MiB, device: 1.1 MiB, cl-objects: 2, heap: 1.3 MiB}
  - {scenario: [frozen_layer, gradient_metadata], up-to: {heap: 4 KiB}}
  - {scenario: timed_launch, up-to: {cl-objects: 1.1, heap: 2 KiB}}
  - {scenario: image_launch, icd: intel-cpu, up-to: {cl-objects: 8, cl-bytes: 128 KiB, heap: 64 KiB}}
  - {scenario: failed_compile, up-to: {cl-objects: 1.1, heap: 16 KiB}}

  # scenarios/cutile/README.md
  - scenario: export_fp8
    version: "<2.10"
    link: &pytorch https://github.com/pytorch/pytorch/issues/171820
    up-to: {heap: 1.1 MiB}
  - scenario: export_bits8
    version: "<2.11"
    link: *pytorch
    up-to: {heap: 1.1 MiB}

  # scenarios/ztensor/README.md
  - scenario: ignored_destination
    link: https://github.com/zerfoo/ztensor/pull/85
    up-to: {pool: 128 KiB}

  # scenarios/planted/README.md
  - scenario: "*_leak_10kb"
    up-to: {device: 11 KiB, cl-bytes: 11 KiB, cl-objects: 1.1, cuda-objects: 1.1, heap: 13 KiB}
  - scenario: "*_leak_1mib"
    up-to: {device: 1.1 MiB, cl-bytes: 1.1 MiB, cl-objects: 1.1, cuda-objects: 1.1, heap: 1.1 MiB}
