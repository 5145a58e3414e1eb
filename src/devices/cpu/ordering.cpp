#include "ops/ordering.h"

#include "devices/cpu/kernels.h"

namespace pippin::cpu {
namespace {

constexpr int64_t kSortedInATask = 8192;

/// An integer that sorts as the element does.
template <class T>
uint64_t sort_key(T value) {
  constexpr uint64_t kTop = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<int64_t>(value + 0.0);  // The sum turns -0 into 0.
    return value != value ? UINT64_MAX : bits ^ (static_cast<uint64_t>(bits >> 63) | kTop);
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kTop : 0);
  }
}

struct Entry {
  uint64_t key;
  int64_t position;

  friend bool operator<(const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  }
};

struct LineSorter {
  int64_t length;
  int64_t count;
  int64_t in_step;
  int64_t out_step;
  bool is_descending;

  /// Candidates gather until there are this many, and then only the best `count` stay.
  int64_t capacity() const { return std::min(length, 2 * count + 32); }

  template <class T>
  void sort(const std::byte* in, int64_t* out, Entry* entries) const {
    const uint64_t flip = is_descending ? UINT64_MAX : 0;
    const auto entry = [&](int64_t i) {
      return Entry{sort_key(load_unaligned<T>(in, i * in_step)) ^ flip, i};
    };
    if (count == 1) {
      Entry best = entry(0);
      for (int64_t i = 1; i < length; ++i) best = entry(i).key < best.key ? entry(i) : best;
      *out = best.position;
      return;
    }

    Entry* const full = entries + capacity();
    Entry* end = entries;
    int64_t i = 0;
    while (end != full) *end++ = entry(i++);
    while (i < length) {
      end = keep_best(entries, end);
      for (const uint64_t worst = end[-1].key; i < length && end != full; ++i) {
        if (entry(i).key < worst) *end++ = entry(i);
      }
    }
    write_best(entries, end, out);
  }

  /// Bools need no sorting: one value's positions come before the other's.
  void partition(const std::byte* in, int64_t* out, Entry*) const {
    int64_t found = 0;
    for (const bool wanted : {is_descending, !is_descending}) {
      for (int64_t i = 0; i < length && found < count; ++i) {
        out[found * out_step] = i;
        found += (in[i * in_step] != std::byte{0}) == wanted ? 1 : 0;
      }
    }
  }

  /// Returns the end of the best `count`, the last of which is the worst of them.
  Entry* keep_best(Entry* begin, Entry* end) const {
    std::nth_element(begin, begin + count - 1, end);
    return begin + count;
  }

  void write_best(Entry* begin, Entry* end, int64_t* out) const {
    std::sort(begin, end - begin > count ? keep_best(begin, end) : end);
    for (int64_t i = 0; i < count; ++i) out[i * out_step] = begin[i].position;
  }
};

/// Sums are kept in double, or wrap in 64 bits.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

/// The columns whose totals are kept at once.
constexpr int64_t kSumColumns = 256;

/// Sums down `columns` of a matrix whose rows are `pitch` apart.
template <class T>
void sum_down(const std::byte* in, std::byte* out, int64_t rows, int64_t columns, int64_t pitch) {
  const auto add = [&](Total<T>& total, int64_t at) {
    total += static_cast<Total<T>>(load_unaligned<T>(in, at));
    store_unaligned(out, at, static_cast<T>(total));
  };
  if (columns == 1) {  // Its total can stay in a register.
    Total<T> total = 0;
    for (int64_t row = 0; row < rows; ++row) add(total, row * pitch);
    return;
  }
  std::array<Total<T>, kSumColumns> totals;
  std::fill_n(totals.begin(), columns, 0);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) add(totals[column], row * pitch + column);
  }
}

}  // namespace

void bind_argsort(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const ArgSort& op = *node.as<ArgSort>();
  const Place x = binder.read(node.operand(0));
  const Place out = binder.write(node, memory_order(x.shape(), x.strides()));
  if (out.byte_count() == 0) return;

  const LineSorter sorter{x.shape()[op.axis], out.shape()[op.axis], x.strides()[op.axis],
                          out.strides()[op.axis], op.order == Order::descending};
  const auto sort = visit_dtype(x.dtype, []<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) return &LineSorter::sort<T>;
    return &LineSorter::partition;
  });
  Extents lines = x.shape();
  lines[op.axis] = 1;
  const int64_t line_count = element_count(lines);
  const int64_t elements = line_count * sorter.length;
  const int64_t tasks = std::min(line_count, ceil_div(elements, kSortedInATask));
  const int64_t entries = x.dtype == DType::boolean ? 0 : sorter.capacity();
  binder.add(binding.machine.step(
      "argsort", tasks, 4 * elements, entries * int64_t{sizeof(Entry)},
      [=](const Frame& frame, Tasks& own, std::byte* scratch) {
        const std::byte* from = frame.at(x);
        auto* to = reinterpret_cast<int64_t*>(frame.at(out));
        while (const auto task = own.next()) {
          const Range part = even_part(line_count, tasks, *task);
          Extents index = index_of(part.begin, lines);
          for (int64_t line = part.begin; line < part.end; ++line, advance(index, lines)) {
            (sorter.*sort)(from + offset_of(index, x.strides()) * size_of(x.dtype),
                           to + offset_of(index, out.strides()), reinterpret_cast<Entry*>(scratch));
          }
        }
      }));
}

void bind_cumsum(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const int axis = node.as<CumSum>()->axis;
  const Place x = binder.read_dense(node.operand(0));
  const Place out = binder.write_dense(node);
  if (out.byte_count() == 0) return;

  const auto sum = visit_dtype(x.dtype, []<class T>(T) -> decltype(&sum_down<float>) {
    if constexpr (std::is_arithmetic_v<T>) return sum_down<T>;
    return nullptr;
  });
  const int64_t length = x.shape()[axis];
  const int64_t inner = element_count(trailing(x.shape(), axis + 1));
  const int64_t strips = ceil_div(inner, kSumColumns);
  const int64_t blocks = element_count(leading(x.shape(), axis)) * strips;
  const int64_t elements = element_count(x.shape());
  const int64_t tasks = std::min(blocks, ceil_div(elements, kSortedInATask));
  binder.add(binding.machine.step(
      "cumsum", tasks, 2 * elements, 0, [=](const Frame& frame, Tasks& own, std::byte*) {
        while (const auto task = own.next()) {
          const Range part = even_part(blocks, tasks, *task);
          for (int64_t block = part.begin; block < part.end; ++block) {
            const Range strip = even_part(inner, strips, block % strips);
            const int64_t at = (block / strips * length * inner + strip.begin) * size_of(x.dtype);
            sum(frame.at(x) + at, frame.at(out) + at, length, strip.size(), inner);
          }
        }
      }));
}

}  // namespace pippin::cpu
