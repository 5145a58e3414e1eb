// Attention with a running softmax, so that the scores never reach memory.

#include "ops/attention.h"

#include "devices/gpu/kernels.h"
#include "devices/gpu/warp_attention.h"

namespace pippin::gpu {
namespace {

constexpr int64_t kAttentionTile = 64;

// A group takes 64 queries and 64 columns of the values through the keys, 64 at a time. Each thread
// has a 4 × 4 block of the scores and of the result. The places are q, k, v, the result and a bias.
constexpr std::string_view kAttentionText = R"(
  typedef i64 Index;
  SHARED f32 left[16][68];
  SHARED f32 right[16][68];
  SHARED f32 odds[64][68];
  const Index across = (p.width + 63) / 64, down = (p.queries + 63) / 64;
  const Index band = QUOTIENT(GROUP, across), batch = QUOTIENT(band, down);
  const Index first_row = (band - batch * down) * 64, first_column = (GROUP - band * across) * 64;
  const int y = THREAD / 16 * 4, x = THREAD % 16 * 4, line = THREAD / 4, part = THREAD % 4 * 4;
  LOCATE(batch);
  f32 sums[4][4] = {{0}}, totals[4] = {0}, peaks[4] = {-INFINITE, -INFINITE, -INFINITE, -INFINITE};
  for (Index first_key = 0; first_key < p.keys; first_key += 64) {
    f32 scores[4][4] = {{0}};
    for (Index k = 0; k < p.depth; k += 16) {
      EACH(i, 4) {
        const Index row = first_row + line, key = first_key + line, column = k + part + i;
        left[part + i][line] = row < p.queries && column < p.depth ? $q : 0;
        right[part + i][line] = key < p.keys && column < p.depth ? $k : 0;
      }
      BARRIER;
      MULTIPLY(scores, left, right, fma);
      BARRIER;
    }
    EACH(r, 4) {
      f32 peak = -INFINITE;
      EACH(c, 4) {
        const Index row = first_row + y + r, key = first_key + x + c;
        scores[r][c] = row < p.queries && key < p.keys ? scores[r][c] * $scale$bias : -INFINITE;
        peak = fmax(peak, scores[r][c]);
      }
      left[x / 4][y + r] = peak;
    }
    BARRIER;
    EACH(r, 4) {
      f32 peak = peaks[r];
      EACH(i, 16) peak = fmax(peak, left[i][y + r]);
      const f32 base = peak == -INFINITE ? 0 : peak, decay = exp(peaks[r] - base);
      peaks[r] = peak;
      totals[r] *= decay;
      EACH(c, 4) {
        const f32 share = exp(scores[r][c] - base);
        sums[r][c] *= decay;
        totals[r] += share;
        odds[x + c][y + r] = share;
      }
    }
    for (int k = 0; k < 64 && first_key + k < p.keys; k += 16) {
      EACH(c, 4) {
        const Index key = first_key + k + y / 4, column = first_column + x + c;
        right[y / 4][x + c] = key < p.keys && column < p.width ? $v : 0;
      }
      BARRIER;
      MULTIPLY(sums, odds + k, right, fma);
      BARRIER;
    }
  }
  EACH(r, 4) left[x / 4][y + r] = totals[r];
  BARRIER;
  EACH(r, 4) {
    f32 total = p.keys == 0 ? 1 : 0;
    EACH(i, 16) total += left[i][y + r];
    EACH(c, 4) {
      const Index row = first_row + y + r, column = first_column + x + c;
      const f32 mean = $mean;
      if (row < p.queries && column < p.width) $y = $result;
    }
  }
)";

std::string element(Value value, int place, std::string_view row, std::string_view column) {
  return text("PLACE({0}, {1})[{2} * p.pitches[{1}] + {3} * p.steps[{1}]]",
              type_name(value.dtype()), place, row, column);
}

std::string body(Value node) {
  const auto load = [&](int operand, int place, std::string_view row, std::string_view column) {
    const Value value = node.operand(operand);
    return converted(value.dtype(), DType::f32, element(value, place, row, column));
  };
  const Attention& op = *op_of<Attention>(node);
  return fill(kAttentionText,
              {{"q", load(0, 0, "row", "column")},
               {"k", load(1, 1, "key", "column")},
               {"v", load(2, 2, "key", "column")},
               {"y", element(node, 3, "row", "column")},
               {"scale", number(DType::f32, op.scale)},
               {"mean", unless_cleared(op, "sums[r][c] / total")},
               {"bias", node->operands.size() == 4 ? " + " + load(3, 4, "row", "key") : ""},
               {"result", converted(DType::f32, node.dtype(), "mean")}});
}

/// The result lies as the queries do, so that joining its heads is a view if splitting them was.
Axes order_after(const Place& q) {
  Axes order = memory_order(leading(q.shape(), -1), q.strides());
  order.push_back(static_cast<int>(order.size()));
  return order;
}

std::unique_ptr<const Routine> plan(const ScriptWriter& writer, const std::vector<Place>& places,
                                    const Space& batch, double scale) {
  if (batch.sizes.size() > 2) return nullptr;
  std::vector<Operand> operands;
  for (size_t n = 0; n < places.size(); ++n) {
    Operand& operand = operands.emplace_back(writer.operand(places[n]));
    if (places[n].byte_count() == 0 || (n < 4 && operand.dtype != places[0].dtype)) return nullptr;
    const Extents& outer = batch.strides[n];
    operand.shape = {batch.count() / batch.sizes[0], batch.sizes[0], operand.shape.end()[-2],
                     operand.shape.back()};
    operand.strides = {outer.size() > 1 ? outer[1] : 0, outer[0], operand.strides.end()[-2],
                       operand.strides.back()};
  }
  AttentionProblem problem{operands[0], operands[1], operands[2], operands[3], {}, scale};
  if (operands.size() == 5) {
    problem.bias = operands[4];
    problem.bias->shape[2] = problem.q.shape[2];
    problem.bias->shape[3] = problem.k.shape[2];
  }
  return writer.driver.plan(problem);
}

struct Kernels {
  Entry general;
  std::optional<Entry> by_warps;
};

void launch(ScriptWriter& writer, std::span<const Place> tensors, const Kernels& kernels,
            int64_t flops) {
  const std::vector<Place> places(tensors.begin(), tensors.end());
  const Extents& shape = places[3].shape();
  const Space space(leading(shape, -2), places);
  const int64_t queries = shape.end()[-2];
  Words words = space.words(shape.size() - 2);
  words << strides_along(places, -2) << strides_along(places, -1) << queries
        << trailing(places[1].shape(), shape.size() - 2) << shape.back();
  if (kernels.by_warps && suits_warps(writer, places, space)) {
    const int64_t groups = space.count() * ceil_div(queries, kQueriesOfWarps);
    return writer.launch_groups(*kernels.by_warps, groups, std::move(words), flops);
  }
  const int64_t groups =
      space.count() * ceil_div(queries, kAttentionTile) * ceil_div(shape.back(), kAttentionTile);
  writer.launch_groups(kernels.general, groups, std::move(words), flops);
}

void bind_attention(ScriptWriter& writer, Value node, const Kernels& kernels) {
  Binder& binder = writer.binder;
  const Extents shape = binder.shape_of(node);
  const Extents batch = leading(shape, -2);
  std::vector<Place> places;
  for (const Value operand : node->operands) {
    places.push_back(broadcast_leading(binder.read(operand), batch, 2));
  }
  places.insert(places.begin() + 3, binder.write(node, order_after(places[0])));
  if (element_count(shape) == 0) return;

  const Space space(batch, places);
  const int64_t queries = shape.end()[-2];
  const int64_t keys = places[1].shape().end()[-2];
  const int64_t depth = places[1].shape().back();
  const int64_t flops =
      checked_mul(checked_mul(2 * space.count() * queries, keys), depth + shape.back());
  const Attention& op = *op_of<Attention>(node);
  const std::shared_ptr routine =
      op.zeros != Attention::Zeros::none ? nullptr : plan(writer, places, space, op.scale);
  const auto write = [&](ScriptWriter& to, std::span<const Place> on, const auto& chosen) {
    chosen ? to.call(chosen, on, flops) : launch(to, on, kernels, flops);
  };
  writer.settle({routine, has_fixed_sizes(node), places, write});
}

}  // namespace

Bind lower_attention(const Fusion& fusion, Unit& unit) {
  const Value node = fusion.alone;
  const size_t places = node->operands.size() + 1;
  const std::string fields = text("{0}, pitches[{1}], steps[{1}], queries, keys, depth, width",
                                  Space::fields(node.rank() - 2, places), places);
  Kernels kernels{unit.add("attention", fields, body(node))};
  if (unit.target().has_warp_products && suits_warps(node))
    kernels.by_warps = add_warp_attention(node, fields, unit);
  return [=](ScriptWriter& writer) { bind_attention(writer, node, kernels); };
}

}  // namespace pippin::gpu
