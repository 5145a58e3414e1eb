#include "devices/cpu/product.h"

#include "devices/cpu/compressed_strips.h"
#include "devices/cpu/word_packing.h"
#include "ops/integer_products.h"

namespace pippin::cpu {
namespace {

/// A piece of a strip, and the next one on its way in, take half of a 512 KB L2.
constexpr int64_t kPieceBytes = 128 << 10;
/// With few rows, expanding a piece costs more than using it, and is fastest within L1.
constexpr int64_t kFewRows = 24;
constexpr int64_t kSmallPieceBytes = 16 << 10;
/// A block's rows should stay in L2 from one strip to the next, but there must be enough of them to
/// pay for fetching each strip, and few enough for their sums to stay there too.
constexpr int64_t kBlockFloats = 96 << 10;
constexpr Range kBlockRows{96, 528};
/// Each block expands compressed weights anew, which costs as much as 3 to 30 rows.
constexpr int64_t kCompressedBlockRows = 288;
/// Blocks are cut smaller to keep threads busy, but one below this is over before the next piece
/// has arrived.
constexpr int64_t kFewestRows = 48;

}  // namespace

ProgramSetting bind_epilogue(const Binding& binding, const Axes& order) {
  const auto& [machine, binder, fusion, packed] = binding;
  ProgramSetting setting{machine.kernels, binder.bindings()};
  setting.order = order;
  for (const Value load : fusion.loads) setting.loads.push_back(binder.read(load));
  for (const Value store : fusion.stores) setting.stores.push_back(binder.write(store, order));
  setting.in_place = binder.writes_in_place();
  setting.anchor_pitch = kStripColumns;
  return setting;
}

Product::Weights Product::bind_weights(const Binding& binding, Value product) const {
  const auto& [machine, binder, fusion, packed] = binding;
  const Arithmetic arithmetic = format_.arithmetic();
  const auto dot = [&](const Packing& packing) {
    return arithmetic == Arithmetic::f32 ? kernels_->dot(packing.dtype)
                                         : kernels_->word_dot(arithmetic);
  };
  if (const auto found = packed.find(product->id); found != packed.end()) {
    const PackedWeights& own = found->second;
    binder.count_traffic(own.bytes());
    return {own.packing, dot(own.packing), own.data.get(), {}, own.compressed.get()};
  }
  const auto [packing, address] = bind_packing(binding, product, arithmetic);
  return {packing, dot(packing), nullptr, address};
}

Product::Product(const Binding& binding, const RowFormat& format, Geometry geometry)
    : kernels_(&binding.machine.kernels), format_(format), geometry_(std::move(geometry)) {
  const auto& [machine, binder, fusion, packed] = binding;
  for (const Value anchor : fusion.anchors) weights_.push_back(bind_weights(binding, anchor));
  ProgramSetting setting = bind_epilogue(binding, geometry_.order);

  const Extents shape = permuted(evaluate(fusion.shape, binder.bindings()), geometry_.order);
  if (element_count(shape) == 0) return;
  section_rows_ = element_count(leading(shape, -1)) / geometry_.sections;
  choose_blocks(machine.threads);
  const int64_t depth = depth_of(fusion.anchors[0]).evaluate(binder.bindings());
  flops_ = convert<int64_t>(2.0 * static_cast<double>(element_count(shape)) *
                            static_cast<double>(depth * std::ssize(weights_)));
  for (size_t i = 0; i < weights_.size(); ++i) {
    const auto found = packed.find(fusion.anchors[i]->id);
    if (found == packed.end()) continue;
    weights_[i].direct = strip_product(machine.kernels, found->second, section_rows_);
    is_sparse_ = found->second.sparse != nullptr;
    weight_bytes_ += found->second.bytes();
  }

  setting.anchor_spacing = most_rows_ * setting.anchor_pitch;
  Fusion rest = fusion;
  if (is_integer(format.arithmetic())) {
    starts_ = scratch_.add<int32_t>(kStripColumns);
    if (fusion.anchors[0].dtype() == DType::f32)
      requantizer_.emplace(rest, setting, weights_[0].packing.columns);
  } else {
    for (size_t i = 0; i < weights_.size(); ++i)
      weights_[i].epilogue = RegisterEpilogue::take(rest, i, setting);
  }
  epilogue_ = compile_program(rest, setting);
  row_table_ = scratch_.add<const float*>(most_rows_);
  wanted_lines_ = scratch_.add<const void*>(WantedLines::kCapacity);
  sums_ = scratch_.add<float>(setting.anchor_spacing * std::ssize(weights_));
  if (const auto found = std::ranges::find_if(weights_, &Weights::compressed);
      found != weights_.end()) {
    expanded_ = scratch_.add<float>(piece_depth(*found) * kStripColumns);
  }
  epilogue_scratch_ = scratch_.add<std::byte>(epilogue_->scratch_bytes);
}

void Product::choose_blocks(int threads) {
  strips_ = weights_[0].packing.strips();
  const int64_t wanted = threads == 1 ? 1 : threads * kTasksForEachThread;
  const int64_t least = weights_[0].compressed ? kCompressedBlockRows : kBlockRows.begin;
  blocks_ = ceil_div(section_rows_, std::clamp(kBlockFloats / std::max<int64_t>(geometry_.depth, 1),
                                               least, kBlockRows.end));
  // With rows of its own, a thread reads what it wrote in the last step, from its own cache.
  if (geometry_.sections == 1 && section_rows_ >= threads * kFewestRows)
    blocks_ = round_up(blocks_, threads);
  const auto is_poorly_shared = [&] {
    return task_count() < wanted || (task_count() < 4 * wanted && task_count() % threads != 0);
  };
  while (is_poorly_shared() && section_rows_ / (blocks_ + 1) >= kFewestRows) ++blocks_;
  most_rows_ = ceil_div(section_rows_, blocks_);
}

Product::Task Product::task(int64_t index) const {
  const int64_t block = index / strips_ / geometry_.groups;
  return {block, block / blocks_, even_part(section_rows_, blocks_, block % blocks_),
          index / strips_ % geometry_.groups, index % strips_};
}

/// It decides the order of the sums, so it must not depend on how the rows are cut into blocks.
int64_t Product::piece_depth(const Weights& weights) const {
  const bool is_small = weights.compressed && section_rows_ <= kFewRows;
  return (is_small ? kSmallPieceBytes : kPieceBytes) /
         (kStripColumns * size_of(weights.packing.dtype));
}

const int32_t* Product::starts(const Frame& frame, std::byte* scratch, const std::byte* strip,
                               int64_t pitch) const {
  if (!is_integer(format_.arithmetic())) return nullptr;
  const int32_t factor = -format_.zero_point(frame);
  const int64_t sums = (weights_[0].packing.depth - 1) * pitch;
  for (int64_t j = 0; j < pitch; ++j)
    starts_.in(scratch)[j] = compute(Fn::mul, factor, load_unaligned<int32_t>(strip, sums + j));
  return starts_.in(scratch);
}

/// Cuts the reduction into pieces of whole taps or, if one tap is too deep, of parts of a tap.
void Product::multiply(const Weights& weights, DotArgs args, const auto& point) const {
  const int64_t most = piece_depth(weights);
  const int64_t taps = std::ssize(geometry_.taps);
  const int64_t depth = geometry_.depth;
  const int64_t tap_runs = ceil_div(taps, std::max<int64_t>(most / std::max<int64_t>(depth, 1), 1));
  const int64_t depth_parts = std::max<int64_t>(ceil_div(depth, most), 1);
  const int64_t shift = args.shift;
  const Finish* finish = args.finish;
  const void* const* wanted = args.wanted_lines;
  Range piece;
  for (int64_t run = 0; run < tap_runs; ++run) {
    for (int64_t part = 0; part < depth_parts; ++part) {
      const Range some_taps = even_part(taps, tap_runs, run);
      const Range some_depth = even_part(depth, depth_parts, part);
      args.taps = geometry_.taps.data() + some_taps.begin;
      args.tap_count = some_taps.size();
      args.shift = shift + some_depth.begin;
      args.depth = some_depth.size();
      piece = {piece.end, piece.end + args.tap_count * args.depth};
      point(args, piece);
      const bool is_last = run + 1 == tap_runs && part + 1 == depth_parts;
      args.finish = is_last ? finish : nullptr;
      args.wanted_lines = is_last ? wanted : nullptr;  // Any sooner, they might be evicted again.
      weights.dot(args);
      args.accumulate = true;
    }
  }
}

void Product::run(const Frame& frame, std::byte* scratch, const Task& task, int64_t matrix,
                  int64_t shift) const {
  const int64_t first_row = task.section * section_rows_;
  const Range rows{first_row + task.rows.begin, first_row + task.rows.end};
  const int64_t first_column =
      task.group * weights_[0].packing.columns + task.strip * kStripColumns;
  const Range columns{first_column, first_column + weights_[0].packing.strip_columns(task.strip)};

  WantedLines wanted(wanted_lines_.in(scratch));
  epilogue_->space.list_lines(frame, rows, columns, wanted);
  float* sums = sums_.in(scratch);
  for (const Weights& weights : weights_) {
    const std::byte* base = weights.constant ? weights.constant : frame.at(weights.transient);
    const std::byte* strip = base + (weights.compressed || weights.direct
                                         ? 0
                                         : weights.packing.strip_offset(matrix, task.strip));
    const int64_t pitch = weights.packing.strip_pitch(task.strip);
    const Finish finish = weights.epilogue.at(frame, rows.begin, columns.begin);
    const auto point = [&](DotArgs& args, Range piece) {
      const Range next{piece.end, piece.end + piece.size()};
      if (const CompressedStrips* strips = weights.compressed) {
        strips->expand(*kernels_, base, matrix, task.strip, piece, expanded_.in(scratch));
        const Range codes = strips->code_bytes(matrix, task.strip, next);
        args.weights = expanded_.in(scratch);
        args.upcoming = base + codes.begin;
        args.upcoming_bytes = codes.size();
      } else {
        const int64_t row_bytes = pitch * size_of(weights.packing.dtype);
        args.weights = strip + piece.begin * row_bytes;
        args.upcoming = strip + next.begin * row_bytes;
        args.upcoming_bytes = next.size() * row_bytes;
      }
    };
    const DotArgs args{.rows = row_table(scratch),
                       .row_count = rows.size(),
                       .shift = shift,
                       .taps = geometry_.taps.data(),
                       .tap_count = std::ssize(geometry_.taps),
                       .depth = geometry_.depth,
                       .weight_pitch = pitch,
                       .columns = columns.size(),
                       .out = sums,
                       .out_pitch = kStripColumns,
                       .accumulate = false,
                       .finish = &finish,
                       .starts = starts(frame, scratch, strip, pitch),
                       .wanted_lines = &weights == &weights_.back() ? wanted.list() : nullptr};
    weights.direct ? weights.direct(args, matrix, task.strip) : multiply(weights, args, point);
    sums += epilogue_->anchor_spacing;
  }
  if (requantizer_) requantizer_->run(frame, {sums_.in(scratch), kStripColumns, 1}, rows, columns);
  if (weights_[0].epilogue.destination || (requantizer_ && requantizer_->is_complete())) return;
  epilogue_->run(frame, epilogue_scratch_.in(scratch), rows, columns, sums_.in(scratch));
}

}  // namespace pippin::cpu
