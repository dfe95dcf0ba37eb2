// A small CUDA library and its GoogleTest suite. `scaled` forgets one cudaFree.
#include <gtest/gtest.h>

#include <vector>

#ifdef __CUDACC__
__global__ void axpy(float factor, const float *x, float *y) {
  y[blockIdx.x * blockDim.x + threadIdx.x] += factor * x[blockIdx.x * blockDim.x + threadIdx.x];
}
void launch(float factor, const float *x, float *y, size_t n) { axpy<<<n / 256, 256>>>(factor, x, y); }
#else  // with no card, the host stands in
#include <cstring>
enum { cudaMemcpyDefault };
template <class T> void cudaMalloc(T **to, size_t size) { *to = (T *)malloc(size); }
void cudaFree(void *block) { free(block); }
void cudaMemcpy(void *to, const void *from, size_t size, int) { memcpy(to, from, size); }
void launch(float factor, const float *x, float *y, size_t n) { while (n--) y[n] += factor * x[n]; }
#endif

namespace vectors {
using Vector = std::vector<float>;

float *upload(const Vector &values) {
  float *device = nullptr;
  cudaMalloc(&device, values.size() * sizeof(float));
  cudaMemcpy(device, values.data(), values.size() * sizeof(float), cudaMemcpyDefault);
  return device;
}

Vector take(float *device, size_t size) {
  Vector values(size);
  cudaMemcpy(values.data(), device, size * sizeof(float), cudaMemcpyDefault);
  cudaFree(device);
  return values;
}

Vector sum(const Vector &a, const Vector &b) {
  float *x = upload(a), *y = upload(b);
  launch(1, x, y, a.size());
  cudaFree(x);
  return take(y, a.size());
}

Vector scaled(const Vector &a, float factor) {
  float *x = upload(a), *y = upload(Vector(a.size()));
  launch(factor, x, y, a.size());
  return take(y, a.size());
}
}  // namespace vectors

const vectors::Vector ONES(16384, 1), TWOS(16384, 2);

TEST(Vectors, RoundTrip) { EXPECT_EQ(vectors::take(vectors::upload(ONES), ONES.size()), ONES); }
TEST(Vectors, Sum) { EXPECT_EQ(vectors::sum(ONES, ONES), TWOS); }
TEST(Vectors, Scaled) { EXPECT_EQ(vectors::scaled(ONES, 2), TWOS); }
