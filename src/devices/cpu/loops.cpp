#include "devices/cpu/loops.h"

#include <utility>

namespace pippin::cpu {
namespace {

template <class T>
T element(const Block& block, int64_t row, int64_t column) {
  return load_unaligned<T>(block.data, row * block.pitch + column * block.step);
}

/// Sets each element of the result, whatever its step, to `value(args, row, column)`.
template <class Value>
void fill(const LoopArgs& given, Value value) {
  const LoopArgs args = given;
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t column = 0; column < args.columns; ++column) {
      store_unaligned(args.out.data, row * args.out.pitch + column * args.out.step,
                      value(args, row, column));
    }
  }
}

/// The type that `compute` takes for elements stored as `T`.
template <class T>
using Computed = std::conditional_t<std::is_same_v<T, Bool>, uint8_t,
                                    std::conditional_t<std::is_floating_point_v<T>, double, T>>;

template <Fn kFn, class T>
void apply(const LoopArgs& given) {
  fill(given, [](const LoopArgs& args, int64_t row, int64_t column) {
    const auto operand = [&](size_t i) {
      return convert<Computed<T>>(element<T>(args.in[i], row, column));
    };
    using Result = std::conditional_t<info(kFn).is_predicate, Bool, T>;
    return convert<Result>(compute(kFn, operand(0), operand(info(kFn).arity - 1)));
  });
}

template <Fn kFn, class T>
constexpr Loop apply_if_defined() {
  constexpr DType kLike = std::is_same_v<T, Bool>       ? DType::boolean
                          : std::is_integral_v<T>       ? DType::i64
                          : std::is_floating_point_v<T> ? DType::f64
                                                        : DType::f16;
  if constexpr (info(kFn).accepts(kLike)) return apply<kFn, T>;
  return nullptr;
}

template <class T>
void select(const LoopArgs& given) {
  fill(given, [](const LoopArgs& args, int64_t row, int64_t column) {
    const T yes = element<T>(args.in[1], row, column);
    const T no = element<T>(args.in[2], row, column);
    return element<uint8_t>(args.in[0], row, column) != 0 ? yes : no;
  });
}

template <class From, class To>
void cast(const LoopArgs& given) {
  fill(given, [](const LoopArgs& args, int64_t row, int64_t column) {
    return convert<To>(element<From>(args.in[0], row, column));
  });
}

template <class Narrow>
void mark(const LoopArgs& given) {
  fill(given, [](const LoopArgs& args, int64_t row, int64_t column) {
    return static_cast<float>(Narrow(element<float>(args.in[0], row, column)));
  });
}

template <Reduction kKind, class T>
void reduce(const LoopArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    auto total = convert<Computed<T>>(identity(kKind));
    for (int64_t column = 0; column < args.columns; ++column) {
      total = compute(combiner(kKind), total,
                      convert<Computed<T>>(element<T>(args.in[0], row, column)));
    }
    store_unaligned(args.out.data, row * args.out.pitch, convert<T>(total));
  }
}

template <class T>
void copy_rows(const LoopArgs& args) {
  constexpr int64_t kSize = sizeof(T);
  for (int64_t row = 0; row < args.rows; ++row) {
    std::memcpy(static_cast<std::byte*>(args.out.data) + row * args.out.pitch * kSize,
                static_cast<const std::byte*>(args.in[0].data) + row * args.in[0].pitch * kSize,
                args.columns * kSize);
  }
}

/// Down the columns, for a source whose columns are the contiguous ones.
template <class T>
void copy_columns(const LoopArgs& args) {
  const auto swapped = [](const Block& block) {
    return Block{block.data, block.step, block.pitch};
  };
  cast<T, T>({swapped(args.out), {swapped(args.in[0])}, args.columns, args.rows});
}

}  // namespace

Loop apply_loop(const KernelSet& kernels, Fn fn, DType dtype) {
  if (const Loop loop = kernels.apply(fn, dtype)) return loop;
  return visit_dtype(dtype, [&]<class T>(T) {
    static constexpr auto kTable = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array{apply_if_defined<static_cast<Fn>(kIndex), T>()...};
    }(std::make_index_sequence<kFns.size()>());
    return kTable[static_cast<size_t>(fn)];
  });
}

Loop mark_loop(const KernelSet& kernels, DType as) {
  if (const Loop loop = kernels.mark(as)) return loop;
  return as == DType::f16 ? mark<Half> : mark<BFloat16>;
}

Loop select_loop(const KernelSet& kernels, DType dtype) {
  if (const Loop loop = kernels.select(dtype)) return loop;
  return visit_width(dtype, []<class T>(T) -> Loop { return select<T>; });
}

Loop cast_loop(const KernelSet& kernels, DType from, DType to) {
  if (const Loop loop = kernels.cast(from, to)) return loop;
  return visit_dtype(from, [&]<class From>(From) {
    return visit_dtype(to, []<class To>(To) -> Loop { return cast<From, To>; });
  });
}

Loop reduce_loop(const KernelSet& kernels, Reduction kind, DType dtype) {
  if (const Loop loop = kernels.reduce(kind, dtype)) return loop;
  return visit_dtype(dtype, [&]<class T>(T) -> Loop {
    if constexpr (std::is_arithmetic_v<T>) {
      using enum Reduction;
      return std::array{reduce<sum, T>, reduce<product, T>, reduce<min, T>,
                        reduce<max, T>}[static_cast<size_t>(kind)];
    }
    return nullptr;
  });
}

Loop copy_loop(const KernelSet& kernels, DType dtype, const Block& from, const Block& to) {
  const bool is_straight = from.step == 1 && to.step == 1;
  const bool is_crossed = from.pitch == 1 && from.step != 0 && to.step == 1 && !is_straight;
  if (size_of(dtype) == 4 && is_straight) return kernels.cast(DType::f32, DType::f32);
  const bool is_mirrored = to.pitch == 1 && to.step > 1 && from.step == 1;
  if (size_of(dtype) == 4 && (is_crossed || is_mirrored)) return kernels.transpose;
  if (size_of(dtype) == 4 && from.step == 2 && to.step == 1) return kernels.every_other;
  return visit_width(dtype, [&]<class T>(T) -> Loop {
    if (is_straight) return copy_rows<T>;
    return is_crossed ? copy_columns<T> : cast<T, T>;
  });
}

}  // namespace pippin::cpu
