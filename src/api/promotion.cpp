#include "api/promotion.h"

#include <numeric>

#include "ops/elementwise.h"
#include "ops/views.h"

namespace pippin {
namespace {

int kind_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

bool is_signed(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) { return std::is_signed_v<T>; });
}

DType common_type(DType a, DType b) {
  if (a == b) return a;
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (is_narrow(a) && is_narrow(b)) return DType::f32;
  if (is_float(a) || is_signed(a) == is_signed(b)) return size_of(a) > size_of(b) ? a : b;

  const int64_t bytes =
      std::max(size_of(a) * (is_signed(a) ? 1 : 2), size_of(b) * (is_signed(b) ? 1 : 2));
  if (bytes <= 8) return bytes == 2 ? DType::i16 : bytes == 4 ? DType::i32 : DType::i64;
  throw Error(text("no integer type holds both {} and {}", a, b), "convert one with astype");
}

void check_fits(const Array& number, DType dtype) {
  const auto low =
      visit_dtype(dtype, []<class T>(T) { return convert<int64_t>(convert<T>(-HUGE_VAL)); });
  const int64_t high =
      size_of(dtype) == 8 ? INT64_MAX : low + (int64_t{1} << 8 * size_of(dtype)) - 1;
  if ((number >= low) & (number <= high)) return;
  throw Error(text("the number {} is out of range for {}", static_cast<int64_t>(number), dtype),
              "convert the array to a wider type with astype");
}

}  // namespace

DType promoted(const std::vector<Array>& operands) {
  DType arrays = DType::boolean;
  DType numbers = DType::boolean;
  for (const Array& x : operands) {
    DType& so_far = x.is_number() ? numbers : arrays;
    so_far = common_type(so_far, x.dtype());
  }
  if (kind_of(numbers) <= kind_of(arrays)) return arrays;
  return is_float(numbers) ? DType::f32 : DType::i64;
}

Value value_as(const Array& x, DType dtype) {
  const Value value = Trace::current().value_of(x);
  if (x.dtype() == dtype) return value;
  if (x.is_number() && is_integer(x.dtype()) && is_integer(dtype)) check_fits(x, dtype);
  // From any type but f32, going through f32 would round twice.
  return is_narrow(dtype) && value.dtype() == DType::f32 ? mark(value, dtype)
                                                         : widen(cast(value, dtype));
}

Array rounded(Value value, DType dtype) { return exact(mark(value, dtype), dtype); }

Value shaped(std::string_view name, Value x, const Shape& shape) {
  const std::string problem = text("expected {} to be {}, but found {}", name, shape, x.shape());
  check(x.shape().size() == shape.size(), "{}", problem);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.graph().require({x.dim(axis), Requirement::Relation::equal, shape[axis], problem});
  }
  return reshape(x, shape);
}

std::vector<Array> present(std::initializer_list<std::optional<Array>> operands) {
  std::vector<Array> arrays;
  for (const auto& operand : operands) {
    if (operand) arrays.push_back(*operand);
  }
  return arrays;
}

std::vector<int64_t> listed(const AxisSet& axes, const Array& x) {
  if (axes.listed) return *axes.listed;
  std::vector<int64_t> every(x.rank());
  std::iota(every.begin(), every.end(), 0);
  return every;
}

}  // namespace pippin
