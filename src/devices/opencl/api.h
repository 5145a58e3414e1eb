#pragma once

// The OpenCL 1.2 functions that Pippin calls, loaded at run time.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string_view>

namespace pippin::opencl {

// clang-format off
#define PIPPIN_OPENCL_FUNCTIONS(X)                                                              \
  X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetDeviceIDs) X(clGetDeviceInfo)                 \
  X(clCreateContext) X(clCreateBuffer) X(clReleaseMemObject)                                    \
  X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram)                   \
  X(clGetProgramInfo) X(clGetProgramBuildInfo) X(clReleaseProgram)                              \
  X(clCreateKernel) X(clSetKernelArg) X(clReleaseKernel)                                        \
  X(clCreateCommandQueue) X(clEnqueueWriteBuffer) X(clEnqueueReadBuffer)                        \
  X(clEnqueueNDRangeKernel) X(clFinish) X(clReleaseCommandQueue)
// clang-format on

struct Api {
#define PIPPIN_DECLARE(name) decltype(::name)* name = nullptr;
  PIPPIN_OPENCL_FUNCTIONS(PIPPIN_DECLARE)
#undef PIPPIN_DECLARE
};

/// Throws if the library is missing.
const Api& cl();

/// Throws unless `status` is a success. `action` follows "could not".
void verify(cl_int status, std::string_view action);

}  // namespace pippin::opencl
