// Holds each declaration in nvidia.h to NVIDIA's own headers, as far as those are installed.

#include <gtest/gtest.h>

#include <string_view>
#include <type_traits>

#include "devices/cuda/nvidia.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif
#if __has_include(<nvrtc.h>)
#include <nvrtc.h>
#endif
#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#endif
#if __has_include(<cudnn_graph.h>) && __has_include(<cuda_runtime_api.h>)
#include <cudnn_graph.h>
#endif

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace pippin::cuda {
namespace {

/// How nvidia.h spells one of NVIDIA's types.
template <class T>
struct Spelling : std::conditional<std::is_enum_v<T>, int, T> {
  static_assert(sizeof(std::conditional_t<std::is_enum_v<T>, T, int>) == sizeof(int));
};
template <class T>
using Ours = typename Spelling<T>::type;

template <class T>
struct Spelling<T*> : std::type_identity<Ours<T>*> {};
template <class T>
struct Spelling<const T> : std::type_identity<const Ours<T>> {};
template <class Result, class... Parameters>
struct Spelling<Result(Parameters...)> : std::type_identity<Ours<Result>(Ours<Parameters>...)> {};

// A header makes a function's plain name a macro for its latest version, which is the one to load.
#define EXPANDED(name) #name
#define CHECK_FUNCTION(name, Signature)                                    \
  static_assert(std::is_same_v<Ours<decltype(::name)>, Signature>, #name); \
  EXPECT_STREQ(#name, EXPANDED(name));
#define CHECK_CONSTANT(name, value) static_assert(static_cast<int>(::name) == name);

#define SPELL(Type) \
  template <>       \
  struct Spelling<::Type> : std::type_identity<Type> {};

#ifdef CUDA_VERSION
SPELL(CUlaunchConfig)
#endif

TEST(NvidiaDeclarations, MatchTheDriver) {
#ifdef CUDA_VERSION
  static_assert(sizeof(CUlaunchConfig) == sizeof(::CUlaunchConfig));
  static_assert(offsetof(CUlaunchConfig, block) == offsetof(::CUlaunchConfig, blockDimX));
  static_assert(offsetof(CUlaunchConfig, hStream) == offsetof(::CUlaunchConfig, hStream));
  static_assert(offsetof(CUlaunchConfig, numAttrs) == offsetof(::CUlaunchConfig, numAttrs));
  static_assert(sizeof(CUlaunchAttribute) == sizeof(::CUlaunchAttribute));
  static_assert(offsetof(CUlaunchAttribute, value) == offsetof(::CUlaunchAttribute, value));
  PIPPIN_CUDA_FUNCTIONS(CHECK_FUNCTION)
  PIPPIN_CUDA_CONSTANTS(CHECK_CONSTANT)
#else
  GTEST_SKIP() << "cuda.h is not installed";
#endif
}

TEST(NvidiaDeclarations, MatchNvrtc) {
#if __has_include(<nvrtc.h>)
  PIPPIN_NVRTC_FUNCTIONS(CHECK_FUNCTION)
#else
  GTEST_SKIP() << "nvrtc.h is not installed";
#endif
}

#if __has_include(<cublasLt.h>)
SPELL(cublasLtMatmulDesc_t)
SPELL(cublasLtMatmulPreference_t)
SPELL(cublasLtMatrixLayout_t)
SPELL(cublasLtMatmulAlgo_t)
SPELL(cublasLtMatmulHeuristicResult_t)
#endif

TEST(NvidiaDeclarations, MatchCublasLt) {
#if __has_include(<cublasLt.h>)
  PIPPIN_CUBLAS_FUNCTIONS(CHECK_FUNCTION)
  PIPPIN_CUBLAS_CONSTANTS(CHECK_CONSTANT)
  using Our = cublasLtMatmulHeuristicResult_t;
  using Their = ::cublasLtMatmulHeuristicResult_t;
  static_assert(sizeof(Our) == sizeof(Their) && alignof(Our) == alignof(Their));
  static_assert(offsetof(Our, algo) == offsetof(Their, algo));
  static_assert(offsetof(Our, workspaceSize) == offsetof(Their, workspaceSize));
  static_assert(offsetof(Our, state) == offsetof(Their, state));
#else
  GTEST_SKIP() << "cublasLt.h is not installed";
#endif
}

TEST(NvidiaDeclarations, MatchCudnn) {
#if CUDNN_VERSION >= 91301
  PIPPIN_CUDNN_FUNCTIONS(CHECK_FUNCTION)
  PIPPIN_CUDNN_CONSTANTS(CHECK_CONSTANT)
#else
  GTEST_SKIP() << "the headers of cuDNN 9.13.1 or later are not installed";
#endif
}

}  // namespace
}  // namespace pippin::cuda
