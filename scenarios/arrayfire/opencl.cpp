// A model of a matmul on ArrayFire's OpenCL back end. All threads share one queue and one kernel.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include "steps.hpp"

const char *source = R"(
kernel void matmul(global float *out, global const float *a) {
  size_t row = get_global_id(0), column = get_global_id(1), n = get_global_size(0);
  float total = 0;
  for (size_t k = 0; k < n; k++) total += a[row * n + k] * a[k * n + column];
  out[row * n + column] = total;
})";

int main(int argc, char **argv) {
  cl_platform_id platform;
  cl_device_id device;
  cl_int status;
  check(clGetPlatformIDs(1, &platform, nullptr));
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
  check(status);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, nullptr, &status);
  check(status);
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
  check(status);
  check(clBuildProgram(program, 0, nullptr, nullptr, nullptr, nullptr));
  cl_kernel kernel = clCreateKernel(program, "matmul", &status);
  check(status);
  for (cl_uint index : {0, 1}) {
    cl_mem matrix =
        clCreateBuffer(context, CL_MEM_READ_WRITE, side * side * sizeof(float), nullptr, &status);
    check(status);
    check(clSetKernelArg(kernel, index, sizeof(cl_mem), &matrix));
  }
  serve_steps(argc, argv, [&] {
    const size_t items[] = {side, side};
    check(clEnqueueNDRangeKernel(queue, kernel, 2, nullptr, items, nullptr, 0, nullptr, nullptr));
    check(clFinish(queue));
  });
}
