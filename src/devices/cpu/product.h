#pragma once

#include <vector>

#include "devices/cpu/kernels.h"
#include "devices/cpu/requantizer.h"
#include "devices/cpu/row_format.h"
#include "devices/cpu/strip_product.h"

namespace pippin::cpu {

/// Places the operands of an epilogue that is to run on one strip of columns at a time.
ProgramSetting bind_epilogue(const Binding& binding, const Axes& order);

/// What matmul and conv share: rows of activations times packed weights, and then the epilogue, one
/// block of the result at a time.
///
/// A piece of one strip stays in L2 while all of a block's rows pass under it, and meanwhile the
/// next piece is fetched, along with the lines that the epilogue will touch. A piece of compressed
/// weights is first expanded into the thread's scratch memory.
class Product {
 public:
  /// How the result is shaped, and how each row of activations is read, in words.
  struct Geometry {
    Axes order;          ///< The result's axes, with the columns' last.
    int64_t sections;    ///< The rows fall into this many equal sections, which no block crosses.
    int64_t groups = 1;  ///< Each has its own matrix of weights, and its own part of the columns.
    std::vector<int64_t> taps = {0};
    int64_t depth = 0;  ///< Consecutive words at each tap.
  };

  struct Task {
    int64_t block;  ///< Tasks with the same number have the same rows.
    int64_t section;
    Range rows;  ///< Within the section.
    int64_t group;
    int64_t strip;
  };

  /// Binds the weights, packing them now if they are not constant, and the epilogue.
  Product(const Binding& binding, const RowFormat& format, Geometry geometry);

  int64_t task_count() const { return geometry_.sections * blocks_ * geometry_.groups * strips_; }
  Task task(int64_t index) const;
  int64_t most_rows() const { return most_rows_; }
  int64_t flops() const { return flops_; }
  /// An estimate, for `Machine::step`.
  int64_t cycles() const { return std::max(flops_ / (16 * format_.per_word()), weight_bytes_ / 4); }
  /// What the step goes by: one of these, or "sparse".
  std::string_view name(std::string_view f32, std::string_view bf16, std::string_view int8) const {
    return is_sparse_ ? "sparse" : format_.name(f32, bf16, int8);
  }
  /// The start of each thread's scratch memory is the product's.
  const ScratchPlan& scratch() const { return scratch_; }

  /// Where the caller puts the address of each of a task's rows.
  const float** row_table(std::byte* scratch) const { return row_table_.in(scratch); }
  /// `shift` is added to each row's address, and `matrix` chooses among the weights.
  void run(const Frame& frame, std::byte* scratch, const Task& task, int64_t matrix,
           int64_t shift) const;
  /// If the fusion stores nothing: the last task's results, with rows `kStripColumns` apart.
  const float* sums(std::byte* scratch) const { return sums_.in(scratch); }

 private:
  struct Weights {
    Packing packing;
    Dot dot;
    const std::byte* constant;
    Address transient;  // If there is no constant.
    const CompressedStrips* compressed = nullptr;
    RegisterEpilogue epilogue{};
    StripProduct direct{};  // If set, it takes the place of `dot`.
  };

  Weights bind_weights(const Binding& binding, Value product) const;
  void choose_blocks(int threads);
  int64_t piece_depth(const Weights& weights) const;
  /// What makes up for the zero point of the rows, for each column of a strip of integers.
  const int32_t* starts(const Frame& frame, std::byte* scratch, const std::byte* strip,
                        int64_t pitch) const;
  /// `point(args, rows)` points the arguments at those rows of a strip, and at what is to follow.
  void multiply(const Weights& weights, DotArgs args, const auto& point) const;

  const KernelSet* kernels_;
  RowFormat format_;
  Geometry geometry_;
  std::vector<Weights> weights_;  // One for each anchor.
  bool is_sparse_ = false;
  int64_t section_rows_ = 0;
  int64_t blocks_ = 0;  // In each section.
  int64_t most_rows_ = 0;
  int64_t strips_ = 0;  // In each group.
  int64_t flops_ = 0;
  int64_t weight_bytes_ = 0;  // That were packed ahead.
  std::optional<Requantizer> requantizer_;
  std::optional<TileProgram> epilogue_;

  ScratchPlan scratch_;
  ScratchPlan::Array<const float*> row_table_;
  ScratchPlan::Array<const void*> wanted_lines_;
  ScratchPlan::Array<float> sums_;
  ScratchPlan::Array<int32_t> starts_;
  ScratchPlan::Array<float> expanded_;
  ScratchPlan::Array<std::byte> epilogue_scratch_;
};

}  // namespace pippin::cpu
