#include "devices/cpu/recurrent_tiles.h"

#include "devices/cpu/word_packing.h"

namespace pippin::cpu {
namespace {

constexpr int64_t kMostRows = 48;
/// Rows are shared among threads only down to one register tile each.
constexpr int64_t kFewestSequences = 6;
/// With few rows, a tile takes several strips, so that each vector loop has about this much to do.
constexpr int64_t kTileStates = 1024;
/// Multiply-adds in a step that pay for handing a share of it to another thread.
constexpr int64_t kProductsForEachThread = 32 << 10;

}  // namespace

RecurrentTiling::RecurrentTiling(const Binding& binding, int64_t batch, int64_t blocks)
    : kernels_(binding.machine.kernels), batch_(batch), blocks_(blocks) {
  const Value node = binding.fusion.alone;
  if (const auto found = binding.packed.find(node->id); found != binding.packed.end()) {
    packing_ = found->second.packing;
    constant_weights_ = found->second.data.get();
    binding.binder.count_traffic(packing_.bytes());
  } else {
    std::tie(packing_, packed_weights_) = bind_packing(binding, node, Arithmetic::f32);
  }

  threads_ = static_cast<int>(
      std::clamp<int64_t>(step_products() / kProductsForEachThread, 1, binding.machine.threads));
  const int64_t strips = packing_.strips();
  const int64_t strips_in_tile = ceil_div(kTileStates, batch * kStripColumns);
  groups_ = std::min(strips, round_up(ceil_div(strips, strips_in_tile), threads_));
  bands_ = ceil_div(batch, kMostRows);
  while (groups_ * bands_ % threads_ != 0 && batch / (bands_ + 1) >= kFewestSequences) ++bands_;
}

Step RecurrentTiling::step(std::string_view name, int64_t steps,
                           std::function<void(const Frame&)> run) const {
  const double products = static_cast<double>(step_products()) * static_cast<double>(steps);
  return {name, std::move(run), threads_ * blocks_ * block_floats() * size_of(DType::f32),
          convert<int64_t>(2 * products)};
}

RecurrentTile::RecurrentTile(const RecurrentTiling& tiling, const Frame& frame, int thread,
                             int64_t task)
    : tiling_(tiling),
      frame_(frame),
      scratch_(reinterpret_cast<float*>(frame.scratch) +
               thread * tiling.blocks_ * tiling.block_floats()),
      rows_(even_part(tiling.batch_, tiling.bands_, task % tiling.bands_)),
      strips_(even_part(tiling.packing_.strips(), tiling.groups_, task / tiling.bands_)),
      units_{strips_.begin * kStripColumns,
             std::min(strips_.end * kStripColumns, tiling.packing_.columns)},
      math_{tiling.kernels_, rows_.size(), units_.size()} {}

void RecurrentTile::product(const Block& out, const Block& part, int64_t matrix,
                            Manner manner) const {
  const Packing& packing = tiling_.packing_;
  const std::byte* weights =
      tiling_.constant_weights_ ? tiling_.constant_weights_ : frame_.at(tiling_.packed_weights_);
  std::array<const float*, kMostRows> rows;
  for (int64_t i = 0; i < rows_.size(); ++i)
    rows[i] = static_cast<const float*>(part.data) - units_.begin + i * part.pitch;
  const Dot dot = tiling_.kernels_.dot(packing.dtype);
  for (int64_t i = 0; i < strips_.size(); ++i) {
    const int64_t strip = manner.is_backwards ? strips_.end - 1 - i : strips_.begin + i;
    dot({.rows = rows.data(),
         .row_count = rows_.size(),
         .taps = &kOneTap,
         .tap_count = 1,
         .depth = packing.depth,
         .weights = weights + packing.strip_offset(matrix, strip),
         .weight_pitch = packing.strip_pitch(strip),
         .columns = packing.strip_columns(strip),
         .out = static_cast<float*>(out.data) + (strip - strips_.begin) * kStripColumns,
         .out_pitch = out.pitch,
         .accumulate = manner.accumulates});
  }
}

}  // namespace pippin::cpu
