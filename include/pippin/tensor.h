#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "pippin/dtype.h"
#include "pippin/export.h"

namespace pippin {

inline constexpr size_t kMaxRank = 12;

/// One number for each axis: a shape, strides or an index. It never allocates.
class PIPPIN_API Extents {
 public:
  using value_type = int64_t;

  Extents() = default;
  Extents(std::initializer_list<int64_t> values) : Extents(std::span(values)) {}
  Extents(const std::vector<int64_t>& values) : Extents(std::span(values)) {}
  /// Throws if there are more than `kMaxRank` values.
  explicit Extents(std::span<const int64_t> values);
  static Extents filled(size_t rank, int64_t value);

  void push_back(int64_t value);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](size_t axis) { return values_[axis]; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return values_.data() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }

  friend bool operator==(const Extents& a, const Extents& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<int64_t, kMaxRank> values_{};
  size_t size_ = 0;
};

/// Where a tensor's bytes are.
enum class Memory : uint8_t { host, cuda };

/// A borrowed window on someone else's elements. Strides count elements, and may be negative or,
/// for an input, zero. Pippin never writes through the view of an input.
struct PIPPIN_API TensorView {
  TensorView() = default;
  /// A dense view in row-major order.
  TensorView(const void* data, DType dtype, const Extents& shape);
  TensorView(const void* data, DType dtype, const Extents& shape, const Extents& strides);

  size_t rank() const { return shape.size(); }
  int64_t element_count() const;
  /// Whether the elements lie one after another in row-major order.
  bool is_dense() const;

  void* data = nullptr;  ///< The element whose indices are all zero.
  DType dtype = DType::f32;
  Extents shape;
  Extents strides;
  Memory memory = Memory::host;
  int device = 0;  ///< Which GPU, for memory that is not the host's.
};

/// A dense, row-major array that keeps its memory alive. Copies share that memory.
class PIPPIN_API Tensor {
 public:
  Tensor() = default;
  /// Allocates without initialising.
  Tensor(DType dtype, const Extents& shape);
  /// Refers to dense elements at `data`, which stay valid for as long as `owner` lives.
  Tensor(DType dtype, const Extents& shape, const void* data, std::shared_ptr<const void> owner);
  /// The same, for a dense view in any memory.
  Tensor(const TensorView& dense, std::shared_ptr<const void> owner)
      : view_(dense), owner_(std::move(owner)) {}
  static Tensor copy_of(const TensorView& source);

  DType dtype() const { return view_.dtype; }
  const Extents& shape() const { return view_.shape; }
  int64_t element_count() const { return view_.element_count(); }
  int64_t byte_count() const { return element_count() * size_of(dtype()); }

  /// `T` must match `dtype()`.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(view_.data);
  }

  const TensorView& view() const { return view_; }
  operator const TensorView&() const { return view_; }

 private:
  TensorView view_;
  std::shared_ptr<const void> owner_;
};

}  // namespace pippin
