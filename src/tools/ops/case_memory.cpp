#include "tools/ops/case_memory.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pippin {
namespace {

using Random = std::mt19937_64;

constexpr int64_t kGuardBytes = 4096;
constexpr int kGuard = 0xff;

// The standard's distributions are avoided, so that a seed means the same with every library.
double fraction(Random& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

double draw(const Fill& fill, Random& random) {
  const double value = fill.low + (fill.high - fill.low) * fraction(random);
  if (fill.kind == Fill::Kind::indices) return std::floor(value);
  if (fill.kind != Fill::Kind::all_scales) return value;
  const auto choice = static_cast<int>(random() % 16);
  return choice < 12 ? std::ldexp(value, -choice) : std::round(value / 8) / 2;
}

void fill_distinct(const ggml::Tensor& tensor, int64_t limit, Random& random) {
  std::vector<int64_t> all(limit);
  std::iota(all.begin(), all.end(), 0);
  for (int64_t i = 0; i < element_count(tensor.shape()); ++i) {
    const int64_t column = i % tensor.ne[0];
    std::swap(all[column], all[column + random() % (limit - column)]);
    write_as(tensor.type->stored, tensor.data, i, all[column]);
  }
}

/// Draws a field of floats again until each is moderate.
void moderate(const ggml::Field& field, uint8_t* block, Random& random) {
  using enum ggml::Field::Reading;
  if (field.reading != half && field.reading != listed) return;
  for (int64_t i = 0; i < field.size(); ++i) {
    const auto is_moderate = [](float x) { return std::abs(x) >= 0x1p-8 && std::abs(x) <= 0x1p-4; };
    while (!is_moderate(field.value_at(block, i))) {
      for (const ggml::Plane& plane : field.planes) block[plane.positions[i] / 8] = random() % 256;
    }
  }
}

void fill_blocks(const ggml::Tensor& tensor, Random& random) {
  const ggml::ElementType& type = *tensor.type;
  auto* const first = reinterpret_cast<uint8_t*>(tensor.data);
  auto* const end = first + tensor.byte_count();
  std::generate(first, end, [&] { return static_cast<uint8_t>(random()); });
  if (!type.known_layout) return;
  for (uint8_t* block = first; block != end; block += type.block_bytes) {
    for (const ggml::Field& field : type.layout().scale) moderate(field, block, random);
    for (const ggml::Field& field : type.layout().minimum) moderate(field, block, random);
  }
}

void fill_leaf(const ggml::Tensor& tensor, const Fill& fill, Random& random) {
  const DType dtype = tensor.type->stored;
  if (tensor.type->has_blocks()) return fill_blocks(tensor, random);
  if (fill.kind == Fill::Kind::distinct_indices)
    return fill_distinct(tensor, static_cast<int64_t>(fill.high), random);
  const double factor = is_integer(dtype) && fill.kind == Fill::Kind::uniform ? 100 : 1;
  const int64_t count = element_count(tensor.shape());
  for (int64_t i = 0; i < count; ++i) {
    const bool is_masked =
        fill.kind == Fill::Kind::mask && i % tensor.ne[0] > 0 && random() % 4 == 0;
    write_as(dtype, tensor.data, i, is_masked ? -HUGE_VAL : draw(fill, random) * factor);
  }
}

bool has_memory(const ggml::Tensor& tensor) { return !tensor.view_src && !tensor.is_temporary; }
int64_t slot_bytes(const ggml::Tensor& tensor) {
  return round_up(tensor.byte_count(), 64) + kGuardBytes;
}

double element_at(const ggml::ElementType& type, const void* dense, int64_t index) {
  if (!type.has_blocks()) return read_as<double>(type.stored, dense, index);
  const auto* block =
      static_cast<const uint8_t*>(dense) + index / type.block_size * type.block_bytes;
  return type.layout().element_at(block, index % type.block_size);
}

/// Sums in f32 stay far below the first. The others allow for a result, or a block's scale, that
/// rounds the other way.
double tolerance_for(const CaseGraph& graph) {
  const ggml::ElementType& type = *graph.result().type;
  if (graph.agreement == Agreement::exact) return 0;
  if (type.has_blocks() || type.stored == DType::f16) return 0x1p-10;
  if (type.stored == DType::bf16) return 0x1p-7;
  return graph.agreement == Agreement::pointwise ? 2e-5 : 1e-4;
}

}  // namespace

CaseMemory::CaseMemory(CaseGraph& graph, std::mt19937_64& random) : graph_(graph) {
  int64_t size = kGuardBytes;
  for (const ggml::Tensor& tensor : graph.tensors)
    size = checked_add(size, has_memory(tensor) ? slot_bytes(tensor) : 0);
  // One block, so that a case too large for the machine is refused before any of it is touched.
  bytes_ = Tensor(DType::u8, {2, size});
  initial_ = Tensor(DType::u8, {size}, bytes_.data<std::byte>() + size, nullptr);
  std::memset(bytes_.data(), kGuard, size);

  std::byte* next = bytes_.data<std::byte>() + kGuardBytes;
  for (ggml::Tensor& tensor : graph.tensors) {
    if (!has_memory(tensor)) continue;
    tensor.data = std::exchange(next, next + slot_bytes(tensor));
    if (const auto found = graph.fills.find(&tensor); found != graph.fills.end())
      fill_leaf(tensor, found->second, random);
  }
  std::memcpy(initial_.data(), bytes_.data(), size);
}

void CaseMemory::reset() { std::memcpy(bytes_.data(), initial_.data(), initial_.byte_count()); }

void CaseMemory::check_only_the_result_changed() const {
  const auto* now = bytes_.data<const std::byte>();
  const auto* before = initial_.data<const std::byte>();
  const int64_t begin = graph_.result().data - now;
  const int64_t end = begin + graph_.result().byte_count();
  for (const Range range : {Range{0, begin}, Range{end, initial_.byte_count()}}) {
    if (std::memcmp(now + range.begin, before + range.begin, range.size()) == 0) continue;
    const auto* changed =
        std::mismatch(now + range.begin, now + range.end, before + range.begin).first;
    fail("a byte outside the result was written, {} from its start", changed - (now + begin));
  }
}

double compare(const CaseGraph& graph, const TensorView& actual, const Tensor& expected) {
  const ggml::ElementType& type = *graph.result().type;
  const Extents shape = graph.result().shape();
  const int64_t count = element_count(shape);
  if (count == 0 || std::memcmp(actual.data, expected.data(), expected.byte_count()) == 0) return 0;

  double typical = 1;
  if (graph.agreement == Agreement::overall) {
    double squares = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double wanted = element_at(type, expected.data(), i);
      if (std::isfinite(wanted)) squares += wanted * wanted;
    }
    typical = std::sqrt(squares / static_cast<double>(count));
  }
  const double tolerance = tolerance_for(graph);
  double greatest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double found = element_at(type, actual.data, i);
    const double wanted = element_at(type, expected.data(), i);
    if (found == wanted || (std::isnan(found) && std::isnan(wanted))) continue;
    const double error = std::abs(found - wanted) / (std::abs(wanted) + typical);
    if (!(error <= tolerance))  // An infinity or a NaN on one side fails too.
      fail("element {} is {:.9g}, but should be {:.9g}", index_of(i, shape), found, wanted);
    greatest = std::max(greatest, error);
  }
  return greatest;
}

}  // namespace pippin
