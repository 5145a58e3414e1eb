// Compressed constants for readers other than products: a whole one, or the slices that a gather
// picks.

#include "devices/cpu/compressed_strips.h"
#include "devices/cpu/kernels.h"
#include "devices/cpu/loops.h"
#include "ops/movement.h"

namespace pippin::cpu {
namespace {

/// A band of one strip fills half of L1.
constexpr int64_t kExpandedRows = 64;
constexpr int64_t kScratchBytes = kExpandedRows * kStripColumns * sizeof(float);

/// Writes rows of a node's compressed matrix to its dense result.
class RowWriter {
 public:
  explicit RowWriter(const Binding& binding)
      : kernels_(binding.machine.kernels),
        weights_(binding.packed.at(binding.fusion.alone->id)),
        out_(binding.binder.write_dense(binding.fusion.alone)),
        cast_(cast_loop(kernels_, DType::f32, out_.dtype)) {}

  const Packing& packing() const { return weights_.packing; }
  int64_t result_rows() const { return element_count(out_.shape()) / packing().columns; }
  /// In cycles.
  int64_t work() const { return element_count(out_.shape()) / 2; }

  /// Up to `kExpandedRows` rows of one strip become the result's, from `to_row` on.
  void write(const Frame& frame, std::byte* scratch, int64_t strip, Range rows,
             int64_t to_row) const {
    weights_.compressed->expand(kernels_, weights_.data.get(), 0, strip, rows,
                                reinterpret_cast<float*>(scratch));
    const int64_t start = to_row * packing().columns + strip * kStripColumns;
    cast_({{frame.at(out_) + start * size_of(out_.dtype), packing().columns, 1},
           {{scratch, packing().strip_pitch(strip), 1}},
           rows.size(),
           packing().strip_columns(strip)});
  }

 private:
  const KernelSet& kernels_;
  const PackedWeights& weights_;
  Place out_;
  Loop cast_;
};

}  // namespace

void bind_dequantize(const Binding& binding) {
  const RowWriter writer(binding);
  const int64_t strips = writer.packing().strips();
  const int64_t bands = ceil_div(writer.result_rows(), kExpandedRows);
  binding.binder.count_traffic(binding.packed.at(binding.fusion.alone->id).compressed->bytes());
  binding.binder.add(binding.machine.step(
      "dequantize", bands * strips, writer.work(), kScratchBytes,
      [=](const Frame& frame, Tasks& own, std::byte* scratch) {
        while (const auto task = own.next()) {
          const Range rows = even_part(writer.packing().depth, bands, *task / strips);
          writer.write(frame, scratch, *task % strips, rows, rows.begin);
        }
      }));
}

void bind_compressed_gather(const Binding& binding) {
  const Value node = binding.fusion.alone;
  const int64_t length = node.operand(0).dim(node.as<Gather>()->axis).value();
  const Place indices = binding.binder.read_dense(node.operand(1));
  const int64_t count = element_count(indices.shape());
  const RowWriter writer(binding);
  if (count == 0) return;

  binding.binder.add(binding.machine.step(
      "gather", writer.result_rows(), writer.work(), kScratchBytes,
      [=](const Frame& frame, Tasks& own, std::byte* scratch) {
        while (const auto slice = own.next()) {
          const int64_t row =
              *slice / count * length +
              Gather::position(indices.dtype, frame.at(indices), *slice % count, length);
          for (int64_t strip = 0; strip < writer.packing().strips(); ++strip) {
            writer.write(frame, scratch, strip, {row, row + 1}, *slice);
          }
        }
      }));
}

}  // namespace pippin::cpu
