#include "arrays.h"

// NumPy's own interface is the quickest way to its arrays, and the only one that knows ml_dtypes.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "base/strides.h"

namespace pippin::python {
namespace {

using DLPackCode = nb::dlpack::dtype_code;

struct Spelling {
  DType dtype;
  int numpy;
  DLPackCode dlpack;
};

/// In the order of `DType`.
constexpr std::array<Spelling, 13> kSpellings = {{
    {DType::boolean, NPY_BOOL, DLPackCode::Bool},
    {DType::i8, NPY_INT8, DLPackCode::Int},
    {DType::u8, NPY_UINT8, DLPackCode::UInt},
    {DType::i16, NPY_INT16, DLPackCode::Int},
    {DType::u16, NPY_UINT16, DLPackCode::UInt},
    {DType::i32, NPY_INT32, DLPackCode::Int},
    {DType::u32, NPY_UINT32, DLPackCode::UInt},
    {DType::i64, NPY_INT64, DLPackCode::Int},
    {DType::u64, NPY_UINT64, DLPackCode::UInt},
    {DType::f16, NPY_FLOAT16, DLPackCode::Float},
    {DType::bf16, NPY_NOTYPE, DLPackCode::Bfloat},
    {DType::f32, NPY_FLOAT32, DLPackCode::Float},
    {DType::f64, NPY_FLOAT64, DLPackCode::Float},
}};

/// Takes over the result of a call that returns null on failure.
template <class Object>
nb::object adopt(Object* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(reinterpret_cast<PyObject*>(result));
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
PyArray_Descr* as_descr(nb::handle dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

/// ml_dtypes is imported on first need. An import can give up the GIL, so it must not happen in a
/// static's initialiser, where a second thread would wait while holding the GIL.
nb::handle bfloat16_dtype() {
  static nb::handle dtype;
  if (!dtype.is_valid()) {
    const nb::object scalar = nb::module_::import_("ml_dtypes").attr("bfloat16");
    dtype = nb::module_::import_("numpy").attr("dtype")(scalar).release();
  }
  return dtype;
}

DType dtype_of(PyArray_Descr* descr) {
  // `long long` is a second name for the 64-bit integers.
  if (descr->type_num == NPY_LONGLONG) return DType::i64;
  if (descr->type_num == NPY_ULONGLONG) return DType::u64;
  for (const Spelling& spelling : kSpellings) {
    if (spelling.numpy == descr->type_num) return spelling.dtype;
  }
  if (descr->typeobj == as_descr(bfloat16_dtype())->typeobj) return DType::bf16;
  throw Error(text("has the element type {}, which is not supported",
                   nb::str(nb::handle(reinterpret_cast<PyObject*>(descr))).c_str()),
              "convert it with astype to bool, an integer type or a real float of 16 to 64 bits");
}

DType dtype_of(nb::dlpack::dtype type) {
  for (const Spelling& spelling : kSpellings) {
    if (static_cast<DLPackCode>(type.code) == spelling.dlpack && type.lanes == 1 &&
        type.bits == 8 * size_of(spelling.dtype)) {
      return spelling.dtype;
    }
  }
  fail("has an element type that is not supported (DLPack code {}, {} bits)", type.code, type.bits);
}

bool is_dlpack(nb::handle object) {
  return !PyArray_Check(object.ptr()) && nb::hasattr(object, "__dlpack__");
}

bool is_aligned(const TensorView& view) {
  return reinterpret_cast<uintptr_t>(view.data) % size_of(view.dtype) == 0;
}

template <class Array>
Array import_dlpack(nb::handle object, std::string_view purpose) {
  Array array;
  if (!nb::try_cast(object, array, /*convert=*/false) || !array.is_valid()) {
    fail("is a {} that DLPack does not lend for {}", nb::inst_name(object).c_str(), purpose);
  }
  if (array.device_type() == nb::device::cuda::value) {
    // The producer makes this stream wait for its own work, and Pippin's streams wait for this one.
    constexpr int kLegacyDefaultStream = 1;
    object.attr("__dlpack__")(nb::arg("stream") = kLegacyDefaultStream);
  } else if (array.device_type() != nb::device::cpu::value) {
    throw Error("is in the memory of neither the CPU nor a CUDA GPU", "copy it to the CPU first");
  }
  return array;
}

nb::capsule owner_of(Tensor tensor) {
  return {new Tensor(std::move(tensor)),
          [](void* held) noexcept { delete static_cast<Tensor*>(held); }};
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

BorrowedArray::BorrowedArray(nb::object numpy_array) : numpy_array_(std::move(numpy_array)) {
  PyArrayObject* array = as_array(numpy_array_);
  view_.data = PyArray_DATA(array);
  view_.dtype = dtype_of(PyArray_DESCR(array));
  const int64_t element_size = size_of(view_.dtype);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    view_.shape.push_back(PyArray_DIM(array, axis));
    view_.strides.push_back(PyArray_STRIDE(array, axis) / element_size);
  }
}

BorrowedArray::BorrowedArray(Exported exported)
    : exported_(std::move(exported)),
      view_(exported_.data(), dtype_of(exported_.dtype()),
            Extents(std::span(exported_.shape_ptr(), exported_.ndim())),
            Extents(std::span(exported_.stride_ptr(), exported_.ndim()))) {
  if (exported_.device_type() != nb::device::cuda::value) return;
  view_.memory = Memory::cuda;
  view_.device = exported_.device_id();
}

BorrowedArray BorrowedArray::for_reading(nb::handle object) {
  if (is_dlpack(object)) {
    BorrowedArray borrowed(import_dlpack<Exported>(object, "reading"));
    if (is_aligned(borrowed.view_) || borrowed.view_.memory != Memory::host) return borrowed;
    return BorrowedArray(to_numpy(Tensor::copy_of(borrowed.view_)));
  }
  if (PyArray_Check(object.ptr()) && PyArray_ISBEHAVED_RO(as_array(object))) {
    return BorrowedArray(nb::borrow(object));
  }
  return BorrowedArray(
      adopt(PyArray_FROM_OF(object.ptr(), NPY_ARRAY_ALIGNED | NPY_ARRAY_NOTSWAPPED)));
}

BorrowedArray BorrowedArray::for_writing(nb::handle object) {
  if (is_dlpack(object)) {
    BorrowedArray borrowed(Exported(import_dlpack<nb::ndarray<>>(object, "writing")));
    check(is_aligned(borrowed.view_), "is not aligned");
    return borrowed;
  }
  if (!PyArray_Check(object.ptr())) fail("is a {}, not an array", nb::inst_name(object).c_str());
  check(PyArray_ISWRITEABLE(as_array(object)), "is read-only");
  check(PyArray_ISALIGNED(as_array(object)), "is not aligned");
  check(PyArray_ISNOTSWAPPED(as_array(object)), "is not in this machine's byte order");
  return BorrowedArray(nb::borrow(object));
}

nb::object to_numpy(Tensor tensor) {
  nb::object array =
      adopt(PyArray_NewFromDescr(&PyArray_Type, as_descr(numpy_dtype(tensor.dtype()).release()),
                                 static_cast<int>(tensor.shape().size()), tensor.shape().begin(),
                                 /*strides=*/nullptr, tensor.data(), NPY_ARRAY_CARRAY, nullptr));
  nb::capsule owner = owner_of(std::move(tensor));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::object to_python(Tensor tensor) {
  const TensorView view = tensor;
  if (view.memory == Memory::host) return to_numpy(std::move(tensor));
  const std::vector<size_t> shape(view.shape.begin(), view.shape.end());
  const nb::dlpack::dtype type{
      static_cast<uint8_t>(kSpellings[static_cast<size_t>(view.dtype)].dlpack),
      static_cast<uint8_t>(8 * size_of(view.dtype)), /*lanes=*/1};
  return nb::ndarray<nb::array_api>(view.data, shape.size(), shape.data(),
                                    owner_of(std::move(tensor)), view.strides.begin(), type,
                                    nb::device::cuda::value, view.device)
      .cast();
}

nb::object numpy_dtype(DType dtype) {
  if (dtype == DType::bf16) return nb::borrow(bfloat16_dtype());
  return adopt(PyArray_DescrFromType(kSpellings[static_cast<size_t>(dtype)].numpy));
}

DType dtype_from_numpy(nb::handle dtype) {
  check(PyArray_DescrCheck(dtype.ptr()), "is not a dtype");
  return dtype_of(as_descr(dtype));
}

bool is_array(nb::handle object) {
  return PyArray_Check(object.ptr()) || PyArray_IsScalar(object.ptr(), Generic) ||
         (!PyType_Check(object.ptr()) && is_dlpack(object));
}

}  // namespace pippin::python
