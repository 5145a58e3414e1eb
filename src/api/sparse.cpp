// A sparse matrix becomes what a pruned Core ML weight is: a mask, and the values that it keeps.

#include "api/sparse.h"

#include "api/promotion.h"
#include "ops/elementwise.h"
#include "ops/sparse_constant.h"

namespace pippin {
namespace {

using nn::SparseMatrix;

template <class T>
std::vector<T> list_of(std::string_view part, const TensorView& view) {
  check(view.rank() == 1, "the sparse matrix has {} of shape {}, which is not a list", part,
        view.shape);
  check(view.memory == Memory::host && (view.data || view.element_count() == 0),
        "the sparse matrix has {} that are not in the host's memory", part);
  check(std::is_floating_point_v<T> || is_integer(view.dtype) || view.element_count() == 0,
        "the sparse matrix has {} of type {}, which are not integers", part, view.dtype);
  return elements_of<T>(view);
}

/// Each entry's row, from how many entries come before each row.
std::vector<int64_t> rows_from(const std::vector<int64_t>& starts, int64_t rows, int64_t entries) {
  check(std::ssize(starts) == rows + 1,
        "the sparse matrix has {} row starts, but its {} rows need {}", starts.size(), rows,
        rows + 1);
  check(starts.front() == 0 && starts.back() == entries,
        "the sparse matrix has row starts from {} to {}, but they must go from 0 to its {} entries",
        starts.front(), starts.back(), entries);
  std::vector<int64_t> result;
  for (int64_t row = 0; row < rows; ++row) {
    check(starts[row] <= starts[row + 1] && starts[row + 1] <= entries,
          "the sparse matrix has a row {} that starts at {} and ends at {}, of {} entries", row,
          starts[row], starts[row + 1], entries);
    result.resize(starts[row + 1], row);
  }
  return result;
}

void check_indices(std::string_view kind, const std::vector<int64_t>& indices, int64_t entries,
                   int64_t size) {
  check(std::ssize(indices) == entries, "the sparse matrix has {} values, but {} {} indices",
        entries, indices.size(), kind);
  for (int64_t entry = 0; entry < entries; ++entry) {
    check(indices[entry] >= 0 && indices[entry] < size,
          "the sparse matrix has {} {} at entry {}, but only {} {}s", kind, indices[entry], entry,
          size, kind);
  }
}

/// Where each entry lies in row-major order.
std::vector<int64_t> places_of(const SparseMatrix& matrix, int64_t entries) {
  const int64_t height = matrix.shape[0];
  const int64_t width = element_count(trailing(matrix.shape, 1));
  std::vector<int64_t> rows = list_of<int64_t>("rows", matrix.rows);
  if (matrix.format == SparseMatrix::Format::csr) rows = rows_from(rows, height, entries);
  std::vector<int64_t> places = list_of<int64_t>("columns", matrix.columns);
  check_indices("row", rows, entries, height);
  check_indices("column", places, entries, width);
  for (int64_t entry = 0; entry < entries; ++entry) places[entry] += rows[entry] * width;
  return places;
}

Value masked_constant(Graph& graph, const SparseMatrix& matrix, DType dtype) {
  check(matrix.shape.size() >= 2 && std::ranges::min(matrix.shape) >= 0,
        "the sparse matrix has the shape {}, but needs two or more sizes that are not negative",
        matrix.shape);
  element_count(matrix.shape);  // Throws if there are too many.
  const std::vector<float> values = list_of<float>("values", matrix.values);
  return sparse_constant(graph, dtype, matrix.shape, places_of(matrix, std::ssize(values)), values);
}

}  // namespace

Array sparse_constant(std::string_view layer, const SparseMatrix& matrix) {
  const DType dtype = matrix.values.dtype == DType::f16 ? DType::f16 : DType::f32;
  Graph& graph = Trace::current().graph();
  return within(layer, [&] { return exact(widen(masked_constant(graph, matrix, dtype)), dtype); });
}

Array nn::linear(const Array& x, const SparseMatrix& weight, const std::optional<Array>& bias) {
  return linear(x, sparse_constant("linear", weight), bias);
}

Array nn::conv1d(const Array& x, const SparseMatrix& weight, const std::optional<Array>& bias,
                 const ConvOptions& options) {
  return conv1d(x, sparse_constant("conv1d", weight), bias, options);
}

Array nn::conv2d(const Array& x, const SparseMatrix& weight, const std::optional<Array>& bias,
                 const ConvOptions& options) {
  return conv2d(x, sparse_constant("conv2d", weight), bias, options);
}

Array nn::conv3d(const Array& x, const SparseMatrix& weight, const std::optional<Array>& bias,
                 const ConvOptions& options) {
  return conv3d(x, sparse_constant("conv3d", weight), bias, options);
}

}  // namespace pippin
