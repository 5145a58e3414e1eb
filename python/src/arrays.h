#pragma once

// Python's arrays as views, and tensors as NumPy arrays. Everything here needs the GIL.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "pippin/tensor.h"

namespace pippin::python {

namespace nb = nanobind;

/// Must be called before anything else in this file.
void import_numpy();

/// A view of a Python object's elements, which it keeps alive.
class BorrowedArray {
 public:
  /// Takes a NumPy array, a DLPack object on the CPU or a CUDA GPU, or anything that NumPy makes an
  /// array of. An array is copied only if it is unaligned or byte-swapped.
  static BorrowedArray for_reading(nb::handle object);
  /// Takes a NumPy array or a DLPack object that can be written in place.
  static BorrowedArray for_writing(nb::handle object);

  const TensorView& view() const { return view_; }

 private:
  using Exported = nb::ndarray<nb::ro>;

  explicit BorrowedArray(nb::object numpy_array);
  explicit BorrowedArray(Exported exported);

  nb::object numpy_array_;
  Exported exported_;
  TensorView view_;
};

/// A NumPy array that shares the tensor's memory.
nb::object to_numpy(Tensor tensor);
/// The same, or a DLPack object for a tensor on a GPU.
nb::object to_python(Tensor tensor);

nb::object numpy_dtype(DType dtype);
/// The reverse, for a `numpy.dtype`.
DType dtype_from_numpy(nb::handle dtype);

/// Whether it is a NumPy array or scalar, or a DLPack object.
bool is_array(nb::handle object);

}  // namespace pippin::python
