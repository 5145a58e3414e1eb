// The product of a mixture of experts. Each run sorts the rows by their ids, and passes each
// expert's rows under its strips, as a matmul would. An expert without rows is never read.

#include "devices/cpu/experts.h"

#include <numeric>

#include "devices/cpu/product.h"
#include "devices/cpu/staged_rows.h"
#include "ops/indexing.h"

namespace pippin::cpu {
namespace {

/// A batch has room for this many times an expert's fair share of the rows.
constexpr int64_t kShares = 2;
/// When each row has an expert to itself, whose weights come from memory.
constexpr int64_t kFlopsInACycle = 4;

/// Rows that have the same expert.
struct Batch {
  int64_t expert = 0;
  std::span<const int64_t> rows{};
};

/// Divides the rows into batches, in the arena.
class Router {
 public:
  Router(Binder& binder, Value ids, int64_t experts, int64_t batch_rows)
      : ids_(binder.read_dense(ids)),
        rows_(element_count(ids_.shape())),
        experts_(experts),
        batch_rows_(batch_rows),
        memory_(binder.allocate(DType::u8, {plan_.bytes()}, {0})) {}

  /// Those that a run has no use for are empty.
  int64_t batch_count() const { return std::min(rows_, rows_ / batch_rows_ + experts_); }
  const Batch& batch(const Frame& frame, int64_t index) const {
    return batches_.in(frame.at(memory_))[index];
  }

  void route(const Frame& frame) const {
    const auto expert_of = [&](int64_t row) {
      return FlatIndex{.negative = Negative::refused}.position(
          read_as<int64_t>(ids_.dtype, frame.at(ids_), row), experts_);
    };
    int64_t* sorted = sorted_.in(frame.at(memory_));
    int64_t* ends = ends_.in(frame.at(memory_));
    std::fill_n(ends, experts_, 0);
    for (int64_t row = 0; row < rows_; ++row) ++ends[expert_of(row)];
    std::exclusive_scan(ends, ends + experts_, ends, int64_t{0});
    for (int64_t row = 0; row < rows_; ++row) sorted[ends[expert_of(row)]++] = row;

    Batch* next = batches_.in(frame.at(memory_));
    std::uninitialized_fill_n(next, batch_count(), Batch{});
    for (int64_t expert = 0, begin = 0; expert < experts_; begin = ends[expert++]) {
      const int64_t size = ends[expert] - begin;
      const int64_t parts = ceil_div(size, batch_rows_);
      for (int64_t part = 0; part < parts; ++part) {
        const Range some = even_part(size, parts, part);
        *next++ = {expert, {sorted + begin + some.begin, sorted + begin + some.end}};
      }
    }
  }

 private:
  Place ids_;
  int64_t rows_;
  int64_t experts_;
  int64_t batch_rows_;

  ScratchPlan plan_;
  ScratchPlan::Array<int64_t> sorted_ = plan_.add<int64_t>(rows_);
  ScratchPlan::Array<int64_t> ends_ = plan_.add<int64_t>(experts_);
  ScratchPlan::Array<Batch> batches_ = plan_.add<Batch>(batch_count());
  Address memory_;
};

struct ExpertKernel {
  Product product;
  StagedRows staging;
  Router router;
  Space rows;
  Place result;

  int64_t columns = result.shape().back();
  int64_t strips = ceil_div(columns, kStripColumns);
  ScratchPlan plan = product.scratch();
  ScratchPlan::Array<float> staged =
      plan.add<float>(checked_mul(product.most_rows(), staging.pitch()));

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    int64_t tabled_batch = -1;
    while (const auto task = own.next()) {
      const int64_t index = *task / strips;
      const Batch& batch = router.batch(frame, index);
      if (batch.rows.empty()) continue;
      if (std::exchange(tabled_batch, index) != index) fill_table(frame, scratch, batch);
      const int64_t strip = *task % strips;
      product.run(frame, scratch, {index, 0, {0, std::ssize(batch.rows)}, 0, strip}, batch.expert,
                  0);
      store(frame, product.sums(scratch), batch, strip * kStripColumns);
    }
  }

  void fill_table(const Frame& frame, std::byte* scratch, const Batch& batch) const {
    const std::span table(product.row_table(scratch), batch.rows.size());
    const std::byte* origin = frame.at(rows.accesses[0].origin);
    for (size_t i = 0; i < table.size(); ++i)
      rows.locate(origin, {batch.rows[i], batch.rows[i] + 1}, &table[i]);
    staging.stage(table, staged.in(scratch));
  }

  void store(const Frame& frame, const float* sums, const Batch& batch, int64_t column) const {
    const int64_t width = std::min(kStripColumns, columns - column);
    for (const int64_t row : batch.rows) {
      std::memcpy(frame.at(result) + (row * columns + column) * sizeof(float), sums,
                  width * sizeof(float));
      sums += kStripColumns;
    }
  }
};

}  // namespace

void bind_experts(const Binding& binding) {
  const auto& [machine, binder, fusion, packed] = binding;
  const Value node = fusion.alone;
  const Place x = binder.read_along(node.operand(0), node.operand(0).rank() - 1);
  const Place result = binder.write_dense(node);
  if (result.byte_count() == 0) return;
  const int64_t experts = binder.shape_of(node.operand(1))[0];
  const int64_t depth = x.shape().back();
  Extents row_shape = leading(result.shape(), -1);
  const int64_t count = element_count(row_shape);
  row_shape.push_back(depth);
  const Place rows = broadcast_place(x, row_shape);

  // The product knows only of one batch. It has nowhere to store it, and so leaves its sums.
  const int64_t batch_rows =
      std::min(kShares * ceil_div(count, std::max<int64_t>(experts, 1)), count);
  const Fusion batch{.anchors = {node}, .shape = {batch_rows, result.shape().back()}};
  const Binding for_batch{machine, binder, batch, packed};
  const RowFormat format(for_batch);
  const Product product(for_batch, format,
                        {.order = {0, 1}, .sections = 1, .depth = format.words(depth)});
  const Router router(binder, node.operand(2), experts, product.most_rows());
  const ExpertKernel kernel{product, StagedRows(format, depth), router,
                            Space(row_shape, {&rows, 1}, false), result};

  const int64_t flops = checked_mul(product.flops() / batch_rows, count);
  Step step = machine.step("experts", router.batch_count() * kernel.strips, flops / kFlopsInACycle,
                           kernel.plan.bytes(), kernel);
  step.run = [router, multiply = std::move(step.run)](const Frame& frame) {
    router.route(frame);
    multiply(frame);
  };
  step.flops = flops;
  binder.add(std::move(step));
}

}  // namespace pippin::cpu
