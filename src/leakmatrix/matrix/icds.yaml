# The built-in ICDs. A project adds its own in images/icds.yaml; ours describes the keys.
none: {}

nvidia:
  vendor: nvidia
  host-driver-only: true # a packaged driver brings no OpenCL
  library: libnvidia-opencl.so.1
  platform: ^NVIDIA
  device: ^(?!(cpu|pthread)-)

pocl-cuda:
  vendor: nvidia
  # PoCL links each kernel with libdevice, which its own package does not bring.
  conda: [pocl-cuda, cuda-nvvm-tools]
  env: {POCL_DEVICES: cuda, POCL_CUDA_TOOLKIT_PATH: $PREFIX}
  device: ^(?!(cpu|pthread)-(?!minimal))
  <<: &pocl
    product: PoCL
    library: $PREFIX/lib/libpocl.so.2
    platform: ^Portable Computing Language
    version: (?i)pocl (\d+(?:\.\d+)*)

pocl-pthreads:
  conda: [pocl-cpu]
  conda-before: {"4": [pocl]} # since then each device has a package of its own
  env: {POCL_DEVICES: pthread}
  device: ^(cpu|pthread)-(?!minimal)
  <<: *pocl

intel-cpu:
  product: Intel runtime
  conda: [intel-opencl-rt]
  library: $PREFIX/lib/intel-ocl-cpu/libintelocl.so
  platform: ^Intel\(R\) OpenCL,

rusticl:
  product: Mesa
  apt: [mesa-opencl-icd]
  library: libRusticlOpenCL.so.1
  env: {RUSTICL_ENABLE: llvmpipe}
  platform: ^rusticl
  device: ^llvmpipe

oclgrind:
  product: Oclgrind
  apt: [oclgrind]
  library: /usr/lib/oclgrind/liboclgrind-rt-icd.so
  platform: ^Oclgrind
