// cuBLASLt: D = op(A) op(B) + bias, in column-major order.

#include <unistd.h>

#include <cstring>
#include <map>
#include <string>

#include "mock.h"

using pippin::DType;

namespace {

/// Every attribute is an integer or a pointer, of a size that is checked.
struct Attributes {
  int set(int attribute, const void* value, size_t size, bool is_wide) {
    if (size != (is_wide ? 8 : 4)) return mock::misuse("an attribute of the wrong size");
    std::memcpy(&(values[attribute] = 0), value, size);
    return 0;
  }
  int64_t get(int attribute, int64_t otherwise = 0) const {
    return values.contains(attribute) ? values.at(attribute) : otherwise;
  }

  std::map<int, int64_t> values;
};

constexpr size_t kWorkspaceBytes = 1024;
/// The second refuses to run, and only the third is never slowed down.
constexpr int kAlgorithms = 4;

}  // namespace

struct cublasLtContext {};
struct pippin::cuda::MatmulDescriptor : Attributes {};
struct pippin::cuda::MatmulPreference : Attributes {};
struct pippin::cuda::MatrixLayout : Attributes {
  int64_t batch() const { return get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1); }
  int64_t at(int64_t matrix, int64_t row, int64_t column, bool is_turned = false) const {
    if (is_turned) std::swap(row, column);
    return matrix * get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) + column * stride + row;
  }

  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

size_t cublasLtGetVersion() { return 130100; }
const char* cublasLtGetStatusString(int) { return "the mock says no"; }

int cublasLtCreate(cublasLtHandle_t* handle) {
  MOCK_CALL(true);
  return mock::create(handle);
}

int cublasLtDestroy(cublasLtHandle_t handle) {
  MOCK_CALL(true);
  return mock::destroy(handle);
}

int cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, int type, uint64_t rows,
                               uint64_t columns, int64_t stride) {
  MOCK_CALL(false);
  if (stride < static_cast<int64_t>(rows)) return mock::misuse("columns that overlap");
  const DType dtype = type == CUDA_R_16F    ? DType::f16
                      : type == CUDA_R_16BF ? DType::bf16
                                            : DType::f32;
  return mock::create(
      layout, {{}, dtype, static_cast<int64_t>(rows), static_cast<int64_t>(columns), stride});
}

int cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  MOCK_CALL(false);
  return mock::destroy(layout);
}

int cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, int attribute,
                                     const void* value, size_t size) {
  MOCK_CALL(false);
  return layout->set(attribute, value, size,
                     attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}

int cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, int, int) {
  MOCK_CALL(false);
  return mock::create(operation);
}

int cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  MOCK_CALL(false);
  return mock::destroy(operation);
}

int cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, int attribute, const void* value,
                                   size_t size) {
  MOCK_CALL(false);
  return operation->set(attribute, value, size, attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}

int cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* wishes) {
  MOCK_CALL(false);
  return mock::create(wishes);
}

int cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t wishes) {
  MOCK_CALL(false);
  return mock::destroy(wishes);
}

int cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t wishes, int attribute,
                                         const void* value, size_t size) {
  MOCK_CALL(false);
  return wishes->set(attribute, value, size, attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

/// The "algorithm" is the alignments that it was promised, which a product then relies on.
int cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                   cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                   cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                   cublasLtMatmulPreference_t wishes, int room,
                                   cublasLtMatmulHeuristicResult_t* results, int* found) {
  MOCK_CALL(true);
  *results = {.workspaceSize = kWorkspaceBytes};
  results->algo.data[0] = wishes->get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 256);
  results->algo.data[1] = wishes->get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 256);
  results->algo.data[2] = wishes->get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 256);
  results->algo.data[3] = operation->get(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 256);
  for (*found = 1; *found < std::min(room, kAlgorithms); ++*found) {
    results[*found] = *results;
    results[*found].algo.data[4] = *found;
  }
  return 0;
}

int cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha,
                   const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                   cublasLtMatrixLayout_t b_layout, const void* beta, const void*,
                   cublasLtMatrixLayout_t, void* d, cublasLtMatrixLayout_t d_layout,
                   const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                   CUstream stream) {
  MOCK_CALL(true);
  const MatrixLayout left = *a_layout, right = *b_layout, result = *d_layout;
  const bool turns_a = operation->get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T;
  const bool turns_b = operation->get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T;
  const bool has_bias = operation->get(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS;
  const void* bias = reinterpret_cast<void*>(operation->get(CUBLASLT_MATMUL_DESC_BIAS_POINTER));
  const int64_t depth = turns_a ? left.rows : left.columns;
  if ((turns_a ? left.columns : left.rows) != result.rows ||
      (turns_b ? right.rows : right.columns) != result.columns ||
      (turns_b ? right.columns : right.rows) != depth || left.batch() != result.batch() ||
      right.batch() != result.batch()) {
    return mock::misuse("a product of matrices that don't fit");
  }
  const void* addresses[] = {a, b, d, bias};
  for (int i = 0; i < (has_bias ? 4 : 3); ++i) {
    if (!mock::is_device_memory(addresses[i]) ||
        reinterpret_cast<uintptr_t>(addresses[i]) % algorithm->data[i] != 0) {
      return mock::misuse("a matrix that is not in device memory, or not aligned as promised");
    }
  }
  if (workspace_bytes < kWorkspaceBytes || !mock::is_device_memory(workspace, workspace_bytes) ||
      reinterpret_cast<uintptr_t>(workspace) % 256 != 0) {
    return mock::misuse("a product without its workspace");
  }
  if (*static_cast<const float*>(beta) != 0) return mock::misuse("a product that adds to C");
  const uint64_t rank = algorithm->data[4];
  if (rank == 1) return 15;
  const mock::Call counted(("algorithm " + std::to_string(rank)).c_str(), false);
  if (rank != 2) usleep(1000 * mock::setting("cublas ms"));

  return mock::enqueue(stream, [=, scale = *static_cast<const float*>(alpha)] {
    std::memset(workspace, 0xff, workspace_bytes);
    for (int64_t matrix = 0; matrix < result.batch(); ++matrix) {
      for (int64_t i = 0; i < result.rows * result.columns; ++i) {
        const int64_t row = i % result.rows, column = i / result.rows;
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += mock::load(left.dtype, a, left.at(matrix, row, k, turns_a)) *
                 mock::load(right.dtype, b, right.at(matrix, k, column, turns_b));
        }
        mock::store(result.dtype, d, result.at(matrix, row, column),
                    scale * sum + (has_bias ? mock::load(result.dtype, bias, row) : 0));
      }
    }
  });
}
