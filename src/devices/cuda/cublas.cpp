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
constexpr int kMaxChoices = 8;
/// A smaller product takes a few microseconds by any algorithm.
constexpr double kFlopsWorthTiming = 5e8;
/// A batch is one axis of the grid.
constexpr int64_t kMaxBatch = 65535;

/// A batch of matrices as they lie in memory: column after column.
struct Matrices {
  std::string description() const {
    return text("{}[{}, {}, {}] by {}{}", dtype, batch, columns, rows, column_stride,
                is_transposed ? " turned" : "");
  }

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
  std::optional<gpu::Operand> bias;
};

class Product final : public gpu::Routine {
 public:
  using Choices = std::vector<cublasLtMatmulHeuristicResult_t>;

  /// Runs the first of `choices`. Given none, it asks for them.
  Product(const CublasLt& api, cublasLtHandle_t handle, const Factors& factors,
          Choices choices = {})
      : api_(api),
        handle_(handle),
        factors_(factors),
        operation_(make(api.cublasLtMatmulDescCreate, api.cublasLtMatmulDescDestroy,
                        CUBLAS_COMPUTE_32F, CUDA_R_32F)),
        left_(describe(api, factors.left)),
        right_(describe(api, factors.right)),
        result_(describe(api, factors.result)),
        choices_(std::move(choices)) {
    const auto turn = [](const Matrices& m) { return m.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto& setter = api.cublasLtMatmulDescSetAttribute;
    set(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSA, turn(factors.left));
    set(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSB, turn(factors.right));
    if (factors.bias) {
      set(setter, operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      // The heuristic learns the alignment from this pointer, which it doesn't follow.
      set_bias(reinterpret_cast<void*>(factors.bias->alignment));
    }
    if (choices_.empty()) ask_for_choices();
  }

  std::string contest() const override {
    if (!is_worth_timing() || is_left_out("contests")) return {};
    return text("matmul of {} and {} to {} by cuBLASLt {}", factors_.left.description(),
                factors_.right.description(), factors_.result.description(),
                api_.cublasLtGetVersion.unchecked());
  }
  std::unique_ptr<const gpu::Routine> runner_up() const override {
    if (choices_.size() == 1) return nullptr;
    return std::make_unique<Product>(api_, handle_, factors_,
                                     Choices(choices_.begin() + 1, choices_.end()));
  }
  int64_t scratch_bytes() const override { return static_cast<int64_t>(choices_[0].workspaceSize); }

  void run(gpu::Queue& queue, std::span<const gpu::Pointer> tensors,
           gpu::Pointer scratch) const override {
    const float one = 1;
    const float zero = 0;
    const void* left = raw(tensors[factors_.is_swapped ? 1 : 0]);
    const void* right = raw(tensors[factors_.is_swapped ? 0 : 1]);
    void* result = raw(tensors[2]);
    const std::lock_guard lock(mutex_);
    if (factors_.bias) set_bias(raw(tensors[3]));
    static_cast<Stream&>(queue).submit([&](CUstream stream) {
      api_.cublasLtMatmul(handle_, operation_.get(), &one, left, left_.get(), right, right_.get(),
                          &zero, result, result_.get(), result, result_.get(), &choices_[0].algo,
                          raw(scratch), choices_[0].workspaceSize, stream);
    });
  }

 private:
  void set_bias(const void* bias) const {
    set(api_.cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  bool is_worth_timing() const {
    const Matrices& left = factors_.left;
    return 2.0 * left.batch * static_cast<double>(left.rows * left.columns) *
               static_cast<double>(factors_.result.columns) >=
           kFlopsWorthTiming;
  }

  void ask_for_choices() {
    const auto wishes =
        make(api_.cublasLtMatmulPreferenceCreate, api_.cublasLtMatmulPreferenceDestroy);
    const auto wish = [&](int attribute, auto value) {
      set(api_.cublasLtMatmulPreferenceSetAttribute, wishes, attribute, value);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxScratchBytes);
    // The other ways to join a split sum round its parts to the result's type.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, factors_.left.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, factors_.right.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, factors_.result.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, factors_.result.alignment);
    choices_.resize(is_worth_timing() ? kMaxChoices : 1);
    int found = 0;
    api_.cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), left_.get(), right_.get(),
                                        result_.get(), result_.get(), wishes.get(),
                                        static_cast<int>(choices_.size()), choices_.data(), &found);
    choices_.resize(found);
    std::erase_if(choices_, [](const auto& choice) { return choice.state != 0; });
    check(!choices_.empty(), "cuBLASLt offers no algorithm");
  }

  const CublasLt& api_;
  cublasLtHandle_t handle_;
  Factors factors_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> left_;
  Owned<cublasLtMatrixLayout_t> right_;
  Owned<cublasLtMatrixLayout_t> result_;
  Choices choices_;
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
