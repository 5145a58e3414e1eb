// cuBLASLt's matrices are column-major. A row-major result is therefore computed as its transpose:
// the transpose of b times the transpose of a. No element moves.

#include "devices/cuda/cublas.h"

#include <limits>
#include <mutex>
#include <numeric>

#include "base/error.h"
#include "devices/cuda/stream.h"

namespace pippin::cuda {
namespace {

/// Lets the heuristic choose kernels that split their sums. A routine takes only what it needs.
constexpr uint64_t kMaxScratchBytes = 32 << 20;
/// A batch is one axis of the grid.
constexpr int64_t kMaxBatch = 65535;

/// A batch of matrices as they lie in memory: column after column.
struct Matrices {
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t column_stride;
  int32_t batch;
  int64_t batch_stride;
  uint32_t alignment;
  bool is_transposed;  ///< Whether the operand is the transpose of what is stored.
};

/// The operand whose rows run along the axis `down`, which is 1 or 2.
std::optional<Matrices> matrices_of(const gpu::Operand& operand, int down) {
  const auto& [dtype, shape, strides, alignment] = operand;
  const int64_t batch_stride = shape[0] == 1 ? 0 : strides[0];
  if (shape[0] > kMaxBatch || batch_stride < 0) return std::nullopt;
  for (const int inner : {down, 3 - down}) {
    const int outer = 3 - inner;
    const int64_t stride = shape[outer] == 1 ? shape[inner] : strides[outer];
    if ((shape[inner] > 1 && strides[inner] != 1) || stride < shape[inner]) continue;
    if (std::max(stride, shape[outer]) > std::numeric_limits<int32_t>::max()) continue;
    return Matrices{dtype,
                    shape[inner],
                    shape[outer],
                    stride,
                    static_cast<int32_t>(shape[0]),
                    batch_stride,
                    static_cast<uint32_t>(std::gcd(alignment, batch_stride * size_of(dtype))),
                    inner != down};
  }
  return std::nullopt;
}

/// An attribute's size is checked, so `value` has the type that NVIDIA's header states.
void set(const auto& setter, const auto& object, int attribute, auto value) {
  setter(object.get(), attribute, &value, sizeof(value));
}

Owned<cublasLtMatrixLayout_t> describe(const CublasLt& api, const Matrices& matrices) {
  const int type = matrices.dtype == DType::f16    ? CUDA_R_16F
                   : matrices.dtype == DType::bf16 ? CUDA_R_16BF
                                                   : CUDA_R_32F;
  auto layout = make(api.cublasLtMatrixLayoutCreate, api.cublasLtMatrixLayoutDestroy, type,
                     matrices.rows, matrices.columns, matrices.column_stride);
  const auto& setter = api.cublasLtMatrixLayoutSetAttribute;
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, matrices.batch);
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.batch_stride);
  return layout;
}

struct Factors {
  Matrices left;
  Matrices right;
  Matrices result;
  bool is_swapped;  ///< Whether `left` is the problem's b.
  const std::optional<gpu::Operand>& bias;
};

class Product final : public gpu::Routine {
 public:
  Product(const CublasLt& api, cublasLtHandle_t handle, const Factors& factors)
      : api_(api),
        handle_(handle),
        operation_(make(api.cublasLtMatmulDescCreate, api.cublasLtMatmulDescDestroy,
                        CUBLAS_COMPUTE_32F, CUDA_R_32F)),
        left_(describe(api, factors.left)),
        right_(describe(api, factors.right)),
        result_(describe(api, factors.result)),
        is_swapped_(factors.is_swapped),
        has_bias_(factors.bias.has_value()) {
    const auto turn = [](const Matrices& m) { return m.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto& setter = api.cublasLtMatmulDescSetAttribute;
    set(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSA, turn(factors.left));
    set(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSB, turn(factors.right));
    if (has_bias_) {
      set(setter, operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      // The heuristic learns the alignment from this pointer, which it doesn't follow.
      set_bias(reinterpret_cast<void*>(factors.bias->alignment));
    }
    choose_algorithm(factors);
  }

  int64_t scratch_bytes() const override { return static_cast<int64_t>(choice_.workspaceSize); }

  void run(gpu::Queue& queue, std::span<const gpu::Pointer> tensors,
           gpu::Pointer scratch) const override {
    const float one = 1;
    const float zero = 0;
    const void* left = raw(tensors[is_swapped_ ? 1 : 0]);
    const void* right = raw(tensors[is_swapped_ ? 0 : 1]);
    void* result = raw(tensors[2]);
    const std::lock_guard lock(mutex_);
    if (has_bias_) set_bias(raw(tensors[3]));
    static_cast<Stream&>(queue).submit([&](CUstream stream) {
      api_.cublasLtMatmul(handle_, operation_.get(), &one, left, left_.get(), right, right_.get(),
                          &zero, result, result_.get(), result, result_.get(), &choice_.algo,
                          raw(scratch), choice_.workspaceSize, stream);
    });
  }

 private:
  void set_bias(const void* bias) const {
    set(api_.cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  void choose_algorithm(const Factors& factors) {
    const auto wishes =
        make(api_.cublasLtMatmulPreferenceCreate, api_.cublasLtMatmulPreferenceDestroy);
    const auto wish = [&](int attribute, auto value) {
      set(api_.cublasLtMatmulPreferenceSetAttribute, wishes, attribute, value);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxScratchBytes);
    // The other ways to join a split sum round its parts to the result's type.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, factors.left.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, factors.right.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, factors.result.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, factors.result.alignment);
    int found = 0;
    api_.cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), left_.get(), right_.get(),
                                        result_.get(), result_.get(), wishes.get(), 1, &choice_,
                                        &found);
    check(found > 0 && choice_.state == 0, "cuBLASLt offers no algorithm");
  }

  const CublasLt& api_;
  cublasLtHandle_t handle_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> left_;
  Owned<cublasLtMatrixLayout_t> right_;
  Owned<cublasLtMatrixLayout_t> result_;
  bool is_swapped_;
  bool has_bias_;
  cublasLtMatmulHeuristicResult_t choice_{};
  mutable std::mutex mutex_;  // The bias's address is part of the operation.
};

}  // namespace

Cublas::Cublas(const Folders& folders, const PrimaryContext& context)
    : api_(folders, context.api().version),
      handle_(context.hold(make(api_.cublasLtCreate, api_.cublasLtDestroy))) {}

std::unique_ptr<const gpu::Routine> Cublas::plan(const gpu::MatMulProblem& problem) const {
  for (const bool is_swapped : {true, false}) {
    const int down = is_swapped ? 2 : 1;
    const auto left = matrices_of(is_swapped ? problem.b : problem.a, down);
    const auto right = matrices_of(is_swapped ? problem.a : problem.b, down);
    const auto result = matrices_of(problem.result, down);
    if (!left || !right || !result || result->is_transposed) continue;
    if (problem.bias && !is_swapped)
      continue;  // A bias has an element for each of cuBLASLt's rows.
    return std::make_unique<Product>(api_, handle_.get(),
                                     Factors{*left, *right, *result, is_swapped, problem.bias});
  }
  return nullptr;
}

}  // namespace pippin::cuda
