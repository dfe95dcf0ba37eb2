# Real leaks that upstream has fixed, each beside releases that are flat. Exactly the cells under
# known-leaks should leak: any other fails the run, and one that does not leak is pointed out.
python: "3.11"
icds: [none]

libraries:
  pyopencl:
    versions: [2026.1.5]
    icds: [pocl-pthreads@3.1, pocl-pthreads@5.0, pocl-pthreads@6.0, pocl-pthreads@7.1]
    scenarios:
      - ../../../scenarios/pyopencl/pocl_svm_enqueue_free.py
      - ../../../scenarios/pyopencl/pocl_image_from_buffer.py
  wgpu:
    versions: [0.24.0, 0.28.1, 0.29.0, 0.30.0, 0.31.0]
    apt: [mesa-vulkan-drivers]
    scenarios: [wgpu_command_encoder.py]
  numpy:
    versions: [2.3.5, 2.4.0, 2.4.1]
    scenarios: [numpy_flat_assign.py]
  scipy:
    versions: [1.16.1, 1.16.2]
    scenarios: [scipy_nnls.py]
  h5py:
    versions: [3.14.0, 3.15.1, 3.16.0]
    scenarios: [h5py_reopen.py]
  pillow:
    versions: [11.2.1, 11.3.0]
    scenarios: [pillow_arrow_export.py]
  greenlet:
    versions: [2.0.0.post0, 2.0.1]
    scenarios: [greenlet_switch.py]
  blosc2:
    python: "3.10"
    versions: [0.3.1, 0.3.2]
    with: [numpy<2]
    scenarios: [blosc2_compress2.py]
  polars:
    versions: [1.24.0, 1.26.0]
    scenarios: [polars_small_storage.py]
  fork: # no library's fault: counting a reference writes to the page
    package: none
    scenarios: [fork_copy_on_read.py]
  pyarrow: # reported as a leak (apache/arrow#47702), but it levels off
    versions: [21.0.0]
    with: [pandas==2.3.3]
    scenarios: [pyarrow_to_pandas.py]

known-leaks:
  - scenario: pocl_svm_enqueue_free
    icd: pocl-pthreads@6.0
    link: https://github.com/pocl/pocl/commit/fab7527
  - scenario: pocl_image_from_buffer
    icd: pocl-pthreads@<7
    link: https://github.com/pocl/pocl/commit/42a51c8
  - library: wgpu
    version: ">=0.28.1,<0.31"
    link: https://github.com/gfx-rs/wgpu-native/issues/542
  - {library: numpy, version: 2.4.0, link: "https://github.com/numpy/numpy/issues/30862"}
  - {library: scipy, version: 1.16.1, link: "https://github.com/scipy/scipy/issues/23563"}
  - {library: h5py, version: 3.15.1, link: "https://github.com/h5py/h5py/issues/2805"}
  - {library: pillow, version: 11.2.1, link: "https://github.com/python-pillow/Pillow/issues/8953"}
  - library: greenlet
    version: 2.0.0.post0
    link: https://github.com/python-greenlet/greenlet/issues/328
  - {library: blosc2, version: 0.3.1, link: "https://github.com/Blosc/python-blosc2/issues/32"}
  - {library: polars, version: 1.24.0, link: "https://github.com/pola-rs/polars/pull/21798"}
  - {scenario: fork_copy_on_read, link: "https://github.com/pytorch/pytorch/issues/20433"}
