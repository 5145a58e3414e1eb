#pragma once

// The little of NVIDIA's interfaces that Pippin uses, so that building it needs no toolkit. The
// names are NVIDIA's, and an enum is an `int`. Functions and constants are listed in macros so that
// a test can hold every one of them to NVIDIA's headers.

#include <cstddef>
#include <cstdint>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUmod_st;
struct CUstream_st;
struct _nvrtcProgram;
struct cublasLtContext;
struct cudnnContext;

namespace pippin::cuda {

using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUcontext = CUctx_st*;
using CUevent = CUevent_st*;
using CUfunction = CUfunc_st*;
using CUgraph = CUgraph_st*;
using CUgraphExec = CUgraphExec_st*;
using CUmodule = CUmod_st*;
using CUstream = CUstream_st*;
using nvrtcProgram = _nvrtcProgram*;
using cublasLtHandle_t = cublasLtContext*;
using cublasLtMatmulDesc_t = struct MatmulDescriptor*;
using cublasLtMatmulPreference_t = struct MatmulPreference*;
using cublasLtMatrixLayout_t = struct MatrixLayout*;
using cudnnHandle_t = cudnnContext*;
using cudnnBackendDescriptor_t = void*;

struct CUlaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct CUlaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned sharedMemBytes;
  CUstream hStream;
  CUlaunchAttribute* attrs;
  unsigned numAttrs;
};

struct cublasLtMatmulAlgo_t {
  uint64_t data[8];
};

struct cublasLtMatmulHeuristicResult_t {
  cublasLtMatmulAlgo_t algo;
  size_t workspaceSize;
  int state;
  float wavesCount;
  int reserved[4];
};

#define PIPPIN_CUDA_FUNCTIONS(X)                                                 \
  X(cuInit, int(unsigned))                                                       \
  X(cuDriverGetVersion, int(int*))                                               \
  X(cuGetErrorString, int(int, const char**))                                    \
  X(cuDeviceGetCount, int(int*))                                                 \
  X(cuDeviceGet, int(CUdevice*, int))                                            \
  X(cuDeviceGetName, int(char*, int, CUdevice))                                  \
  X(cuDeviceGetAttribute, int(int*, int, CUdevice))                              \
  X(cuDeviceTotalMem_v2, int(size_t*, CUdevice))                                 \
  X(cuDevicePrimaryCtxRetain, int(CUcontext*, CUdevice))                         \
  X(cuDevicePrimaryCtxRelease_v2, int(CUdevice))                                 \
  X(cuCtxPushCurrent_v2, int(CUcontext))                                         \
  X(cuCtxPopCurrent_v2, int(CUcontext*))                                         \
  X(cuMemAlloc_v2, int(CUdeviceptr*, size_t))                                    \
  X(cuMemFree_v2, int(CUdeviceptr))                                              \
  X(cuMemHostAlloc, int(void**, size_t, unsigned))                               \
  X(cuMemFreeHost, int(void*))                                                   \
  X(cuMemcpyHtoDAsync_v2, int(CUdeviceptr, const void*, size_t, CUstream))       \
  X(cuMemcpyDtoHAsync_v2, int(void*, CUdeviceptr, size_t, CUstream))             \
  X(cuPointerGetAttribute, int(void*, int, CUdeviceptr))                         \
  X(cuModuleLoadData, int(CUmodule*, const void*))                               \
  X(cuModuleUnload, int(CUmodule))                                               \
  X(cuModuleGetFunction, int(CUfunction*, CUmodule, const char*))                \
  X(cuLaunchKernelEx, int(const CUlaunchConfig*, CUfunction, void**, void**))    \
  X(cuStreamCreate, int(CUstream*, unsigned))                                    \
  X(cuStreamDestroy_v2, int(CUstream))                                           \
  X(cuStreamSynchronize, int(CUstream))                                          \
  X(cuStreamWaitEvent, int(CUstream, CUevent, unsigned))                         \
  X(cuStreamBeginCapture_v2, int(CUstream, int))                                 \
  X(cuStreamEndCapture, int(CUstream, CUgraph*))                                 \
  X(cuEventCreate, int(CUevent*, unsigned))                                      \
  X(cuEventDestroy_v2, int(CUevent))                                             \
  X(cuEventRecord, int(CUevent, CUstream))                                       \
  X(cuGraphInstantiateWithFlags, int(CUgraphExec*, CUgraph, unsigned long long)) \
  X(cuGraphLaunch, int(CUgraphExec, CUstream))                                   \
  X(cuGraphDestroy, int(CUgraph))                                                \
  X(cuGraphExecDestroy, int(CUgraphExec))

#define PIPPIN_CUDA_CONSTANTS(X)                              \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                              \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)         \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)         \
  X(CU_EVENT_DISABLE_TIMING, 2)                               \
  X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                   \
  X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                   \
  X(CU_STREAM_NON_BLOCKING, 1)

#define PIPPIN_NVRTC_FUNCTIONS(X)                                                              \
  X(nvrtcVersion, int(int*, int*))                                                             \
  X(nvrtcGetErrorString, const char*(int))                                                     \
  X(nvrtcGetNumSupportedArchs, int(int*))                                                      \
  X(nvrtcGetSupportedArchs, int(int*))                                                         \
  X(nvrtcCreateProgram,                                                                        \
    int(nvrtcProgram*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(nvrtcDestroyProgram, int(nvrtcProgram*))                                                   \
  X(nvrtcCompileProgram, int(nvrtcProgram, int, const char* const*))                           \
  X(nvrtcGetProgramLogSize, int(nvrtcProgram, size_t*))                                        \
  X(nvrtcGetProgramLog, int(nvrtcProgram, char*))                                              \
  X(nvrtcGetCUBINSize, int(nvrtcProgram, size_t*))                                             \
  X(nvrtcGetCUBIN, int(nvrtcProgram, char*))                                                   \
  X(nvrtcGetPTXSize, int(nvrtcProgram, size_t*))                                               \
  X(nvrtcGetPTX, int(nvrtcProgram, char*))

#define PIPPIN_CUBLAS_FUNCTIONS(X)                                                                \
  X(cublasLtGetVersion, size_t())                                                                 \
  X(cublasLtGetStatusString, const char*(int))                                                    \
  X(cublasLtCreate, int(cublasLtHandle_t*))                                                       \
  X(cublasLtDestroy, int(cublasLtHandle_t))                                                       \
  X(cublasLtMatrixLayoutCreate, int(cublasLtMatrixLayout_t*, int, uint64_t, uint64_t, int64_t))   \
  X(cublasLtMatrixLayoutDestroy, int(cublasLtMatrixLayout_t))                                     \
  X(cublasLtMatrixLayoutSetAttribute, int(cublasLtMatrixLayout_t, int, const void*, size_t))      \
  X(cublasLtMatmulDescCreate, int(cublasLtMatmulDesc_t*, int, int))                               \
  X(cublasLtMatmulDescDestroy, int(cublasLtMatmulDesc_t))                                         \
  X(cublasLtMatmulDescSetAttribute, int(cublasLtMatmulDesc_t, int, const void*, size_t))          \
  X(cublasLtMatmulPreferenceCreate, int(cublasLtMatmulPreference_t*))                             \
  X(cublasLtMatmulPreferenceDestroy, int(cublasLtMatmulPreference_t))                             \
  X(cublasLtMatmulPreferenceSetAttribute,                                                         \
    int(cublasLtMatmulPreference_t, int, const void*, size_t))                                    \
  X(cublasLtMatmulAlgoGetHeuristic,                                                               \
    int(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,   \
        cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,          \
        cublasLtMatmulHeuristicResult_t*, int*))                                                  \
  X(cublasLtMatmul,                                                                               \
    int(cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void*, cublasLtMatrixLayout_t, \
        const void*, cublasLtMatrixLayout_t, const void*, const void*, cublasLtMatrixLayout_t,    \
        void*, cublasLtMatrixLayout_t, const cublasLtMatmulAlgo_t*, void*, size_t, CUstream))

#define PIPPIN_CUBLAS_CONSTANTS(X)                  \
  X(CUDA_R_32F, 0)                                  \
  X(CUDA_R_16F, 2)                                  \
  X(CUDA_R_16BF, 14)                                \
  X(CUBLAS_COMPUTE_32F, 68)                         \
  X(CUBLAS_OP_N, 0)                                 \
  X(CUBLAS_OP_T, 1)                                 \
  X(CUBLASLT_EPILOGUE_BIAS, 4)                      \
  X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                 \
  X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                 \
  X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)               \
  X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)           \
  X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)    \
  X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)  \
  X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)          \
  X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

#define PIPPIN_CUDNN_FUNCTIONS(X)                                                                \
  X(cudnnGetVersion, size_t())                                                                   \
  X(cudnnGetErrorString, const char*(int))                                                       \
  X(cudnnCreate, int(cudnnHandle_t*))                                                            \
  X(cudnnDestroy, int(cudnnHandle_t))                                                            \
  X(cudnnSetStream, int(cudnnHandle_t, CUstream))                                                \
  X(cudnnBackendCreateDescriptor, int(int, cudnnBackendDescriptor_t*))                           \
  X(cudnnBackendDestroyDescriptor, int(cudnnBackendDescriptor_t))                                \
  X(cudnnBackendSetAttribute, int(cudnnBackendDescriptor_t, int, int, int64_t, const void*))     \
  X(cudnnBackendGetAttribute, int(cudnnBackendDescriptor_t, int, int, int64_t, int64_t*, void*)) \
  X(cudnnBackendFinalize, int(cudnnBackendDescriptor_t))                                         \
  X(cudnnBackendExecute, int(cudnnHandle_t, cudnnBackendDescriptor_t, cudnnBackendDescriptor_t))

#define PIPPIN_CUDNN_CONSTANTS(X)                               \
  X(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, 100)                      \
  X(CUDNN_ATTR_CONVOLUTION_CONV_MODE, 101)                      \
  X(CUDNN_ATTR_CONVOLUTION_DILATIONS, 102)                      \
  X(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 103)                 \
  X(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 104)                  \
  X(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 105)                   \
  X(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                   \
  X(CUDNN_ATTR_ENGINECFG_ENGINE, 300)                           \
  X(CUDNN_ATTR_ENGINEHEUR_MODE, 200)                            \
  X(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                 \
  X(CUDNN_ATTR_ENGINEHEUR_RESULTS, 202)                         \
  X(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303)                     \
  X(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)               \
  X(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400)                      \
  X(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)              \
  X(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800)                      \
  X(CUDNN_ATTR_OPERATIONGRAPH_OPS, 801)                         \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)        \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701)         \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702)    \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)            \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)            \
  X(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)            \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, 2801)                  \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, 2803)                  \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, 2800)                  \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, 2805)              \
  X(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, 2802)                  \
  X(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900)                      \
  X(CUDNN_ATTR_TENSOR_DATA_TYPE, 901)                           \
  X(CUDNN_ATTR_TENSOR_DIMENSIONS, 902)                          \
  X(CUDNN_ATTR_TENSOR_IS_BY_VALUE, 908)                         \
  X(CUDNN_ATTR_TENSOR_STRIDES, 903)                             \
  X(CUDNN_ATTR_TENSOR_UNIQUE_ID, 906)                           \
  X(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                \
  X(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                   \
  X(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003)                    \
  X(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, 1)                    \
  X(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3)                      \
  X(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                     \
  X(CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2)                         \
  X(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                 \
  X(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                \
  X(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10) \
  X(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, 41)            \
  X(CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17)                        \
  X(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                  \
  X(CUDNN_CROSS_CORRELATION, 1)                                 \
  X(CUDNN_DATA_BFLOAT16, 9)                                     \
  X(CUDNN_DATA_FLOAT, 0)                                        \
  X(CUDNN_DATA_HALF, 2)                                         \
  X(CUDNN_HEUR_MODE_A, 3)                                       \
  X(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1)                \
  X(CUDNN_NUMERICAL_NOTE_FFT, 3)                                \
  X(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, 4)                   \
  X(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2)        \
  X(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, 0)                        \
  X(CUDNN_NUMERICAL_NOTE_WINOGRAD, 5)                           \
  X(CUDNN_TYPE_BACKEND_DESCRIPTOR, 15)                          \
  X(CUDNN_TYPE_BOOLEAN, 2)                                      \
  X(CUDNN_TYPE_CONVOLUTION_MODE, 7)                             \
  X(CUDNN_TYPE_DATA_TYPE, 1)                                    \
  X(CUDNN_TYPE_FLOAT, 4)                                        \
  X(CUDNN_TYPE_HANDLE, 0)                                       \
  X(CUDNN_TYPE_HEUR_MODE, 8)                                    \
  X(CUDNN_TYPE_INT64, 3)                                        \
  X(CUDNN_TYPE_NUMERICAL_NOTE, 11)                              \
  X(CUDNN_TYPE_VOID_PTR, 6)

#define PIPPIN_DEFINE_CONSTANT(name, value) inline constexpr int name = value;
PIPPIN_CUDA_CONSTANTS(PIPPIN_DEFINE_CONSTANT)
PIPPIN_CUBLAS_CONSTANTS(PIPPIN_DEFINE_CONSTANT)
PIPPIN_CUDNN_CONSTANTS(PIPPIN_DEFINE_CONSTANT)
#undef PIPPIN_DEFINE_CONSTANT

}  // namespace pippin::cuda
