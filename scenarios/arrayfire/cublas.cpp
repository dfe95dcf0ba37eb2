// A model of a matmul on ArrayFire's CUDA back end. Each thread makes its own cuBLAS handle, which
// is destroyed when the thread ends only if --destroy is given.
#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "steps.hpp"

struct Handle {
  cublasHandle_t cublas;
  bool destroy;

  explicit Handle(bool destroy) : destroy(destroy) { check(cublasCreate(&cublas)); }
  ~Handle() {
    if (destroy) check(cublasDestroy(cublas));
  }
};

int main(int argc, char **argv) {
  const bool destroy = has_flag(argc, argv, "--destroy");
  float *a, *out;
  for (float **matrix : {&a, &out}) {
    check(cudaMalloc(reinterpret_cast<void **>(matrix), side * side * sizeof(float)));
  }
  serve_steps(argc, argv, [&] {
    thread_local Handle handle(destroy);
    const float one = 1, zero = 0;
    check(cublasSgemm(handle.cublas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, a, side, a,
                      side, &zero, out, side));
    check(cudaDeviceSynchronize());
  });
}
