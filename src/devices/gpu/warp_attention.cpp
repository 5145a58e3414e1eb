#include "devices/gpu/warp_attention.h"

#include "devices/gpu/kernels.h"

namespace pippin::gpu {
namespace {

/// A thread's share of the queries and of the results has to fit its registers.
constexpr int64_t kWidestHead = 128;
/// Elements in the 16 bytes that a thread copies at once.
constexpr int kPiece = 8;

// Each warp has 16 queries in its registers, and the group takes them through the keys a tile at a
// time, while the next tile is on its way to shared memory. A thread has two rows, `h` 0 and 1, and
// two of every eight columns. Sums lie as a left factor does, so the scores never leave it either.
// Heads are padded with zeros to 16, and rows in shared memory by 8 more, to keep banks apart.
constexpr std::string_view kWarpAttention = R"(
  typedef i32 Index;
  enum { DEPTH = $depth, WIDTH = $width, TILE = $tile };
  enum { DEEP = (DEPTH + 15) / 16, WIDE = (WIDTH + 15) / 16 };
  SHARED u16 keys[2][TILE][DEEP * 16 + 8];
  SHARED u16 values[2][TILE][WIDE * 16 + 8];
  const Index queries = p.queries, key_count = p.keys;
  const Index down = (queries + 127) / 128, batch = QUOTIENT(GROUP, down);
  const int lane = THREAD % 32, pair = lane % 4 * 2;
  const Index first_row = (GROUP - batch * down) * 128 + THREAD / 32 * 16;
  const Index rows[2] = {min(first_row + lane / 4, queries - 1), min(first_row + lane / 4 + 8, queries - 1)};
  LOCATE(batch);
  const auto fetch = [&](auto& tile, int place, int pieces, int size, Index first_key) {
    EACH(turn, (TILE * pieces + 255) / 256) {
      const int piece = turn * 256 + THREAD, line = piece / pieces, column = piece % pieces * 8;
      const bool is_there = first_key + line < key_count && column < size;
      const Index offset = is_there ? (first_key + line) * (Index)p.pitches[place] + column : 0;
      if (line < TILE) start_copy(&tile[line][column], PLACE(u16, place) + offset, is_there);
    }
  };
  fetch(keys[0], 1, 2 * DEEP, DEPTH, 0);
  fetch(values[0], 2, 2 * WIDE, WIDTH, 0);
  u32 q[DEEP][4];
  EACH(d, DEEP) EACH(i, 4) {
    const int column = d * 16 + i / 2 * 8;
    q[d][i] = column < DEPTH ? *(u32*)(PLACE(u16, 0) + rows[i % 2] * (Index)p.pitches[0] + column + pair) : 0;
  }
  f32 sums[2 * WIDE][4] = {}, totals[2] = {}, peaks[2] = {-INFINITE, -INFINITE};
  for (Index first_key = 0, side = 0; first_key < key_count; first_key += TILE, side ^= 1) {
    finish_copies();
    BARRIER;
    const Index left = key_count - first_key;
    if (left > TILE) {
      fetch(keys[side ^ 1], 1, 2 * DEEP, DEPTH, first_key + TILE);
      fetch(values[side ^ 1], 2, 2 * WIDE, WIDTH, first_key + TILE);
    }
    if (first_row >= queries) continue;
    const auto attend = [&](auto& scores, int start, bool is_ragged) {
      constexpr int blocks = sizeof(scores) / sizeof(scores[0]);
      EACH(d, DEEP) EACH(n, blocks / 2) {
        u32 k[4];
        load_matrices(k, &keys[side][start + n * 16 + lane / 16 * 8 + lane % 8][d * 16 + (lane & 8)]);
        EACH(half, 2) multiply_$N(scores[2 * n + half], q[d], k + 2 * half);
      }
      EACH(h, 2) {
        f32 peak = peaks[h];
        EACH(n, blocks) EACH(c, 2) {
          const Index row = rows[h], key = first_key + start + n * 8 + pair + c;
          f32& score = scores[n][2 * h + c];
          score = is_ragged && key >= key_count ? -INFINITE : score * $scale$bias;
          peak = fmax(peak, score);
        }
        EACH(gap, 2) peak = fmax(peak, __shfl_xor_sync(0xffffffffu, peak, gap + 1));
        const f32 base = peak == -INFINITE ? 0 : peak, decay = quick_exp(peaks[h] - base);
        peaks[h] = peak;
        totals[h] *= decay;
        EACH(n, 2 * WIDE) EACH(c, 2) sums[n][2 * h + c] *= decay;
        EACH(n, blocks) EACH(c, 2) totals[h] += scores[n][2 * h + c] = quick_exp(scores[n][2 * h + c] - base);
      }
      EACH(n, blocks / 2) {
        u32 odds[4];
        EACH(i, 4) odds[i] = word_of_$N(scores[2 * n + i / 2][i % 2 * 2], scores[2 * n + i / 2][i % 2 * 2 + 1]);
        EACH(w, WIDE) {
          u32 v[4];
          load_transposes(v, &values[side][start + n * 16 + lane % 16][w * 16 + lane / 16 * 8]);
          EACH(half, 2) multiply_$N(sums[2 * w + half], odds, v + 2 * half);
        }
      }
    };
    if (left >= TILE) {
      f32 scores[TILE / 8][4] = {};
      attend(scores, 0, false);
    }
    for (int start = 0; left < TILE && start < left; start += 16) {
      f32 scores[2][4] = {};
      attend(scores, start, true);
    }
  }
  struct ALIGNED(2 * sizeof($Y)) Pair { $Y at[2]; };
  EACH(h, 2) {
    f32 total = totals[h];
    EACH(gap, 2) total += __shfl_xor_sync(0xffffffffu, total, gap + 1);
    const f32 share = 1 / total;
    if (first_row + lane / 4 + 8 * h < queries) EACH(n, WIDTH / 8) {
      Pair y;
      EACH(c, 2) {
        const f32 mean = $mean;
        y.at[c] = $result;
      }
      *(Pair*)(PLACE($Y, 3) + rows[h] * (Index)p.pitches[3] + n * 8 + pair) = y;
    }
  }
)";

}  // namespace

bool suits_warps(Value attention) {
  const DType dtype = attention.operand(0).dtype();
  return is_narrow(dtype) &&
         std::ranges::all_of(std::span(attention->operands).first(3), [&](Value x) {
           const int64_t size = x.dim(-1).is_constant() ? x.dim(-1).value() : 0;
           return x.dtype() == dtype && size > 0 && size <= kWidestHead && size % kPiece == 0;
         });
}

bool suits_warps(const ScriptWriter& writer, const std::vector<Place>& places, const Space& batch) {
  for (size_t n = 0; n < 4; ++n) {
    const Place& place = places[n];
    if (place.byte_count() == 0 || place.strides().back() != 1 ||
        place.strides().end()[-2] % kPiece != 0 ||
        !is_packable(writer, place, batch.strides[n], kPiece)) {
      return false;
    }
  }
  return is_small(places, 0);
}

std::string unless_cleared(const Attention& op, const std::string& mean) {
  if (op.zeros == Attention::Zeros::none) return mean;
  return text("{} ? {} : 0", op.zeros == Attention::Zeros::nans ? "total > 0" : "total != 0", mean);
}

Entry add_warp_attention(Value attention, const std::string& fields, Unit& unit) {
  const Attention& op = *op_of<Attention>(attention);
  const int64_t depth = attention.operand(0).dim(-1).value();
  const int64_t width = attention.dim(-1).value();
  std::string bias;
  if (attention->operands.size() == 4) {
    const DType dtype = attention.operand(3).dtype();
    bias =
        " + " + converted(dtype, DType::f32,
                          text("PLACE({}, 4)[row * (Index)p.pitches[4] + key * (Index)p.steps[4]]",
                               type_name(dtype)));
  }
  // Two tiles of each must fit the 48 KB that a kernel gets without asking.
  const int tile = std::max(depth, width) <= 80 ? 64 : 32;
  const std::string body =
      fill(kWarpAttention, {{"depth", std::to_string(depth)},
                            {"width", std::to_string(width)},
                            {"tile", std::to_string(tile)},
                            {"N", to_string(attention.operand(0).dtype())},
                            {"Y", type_name(attention.dtype())},
                            {"scale", number(DType::f32, op.scale)},
                            {"bias", bias},
                            {"mean", unless_cleared(op, "sums[n][2 * h + c] * share")},
                            {"result", converted(DType::f32, attention.dtype(), "mean")}});
  return unit.add("warp_attention", fields, body, Unit::Scope::graph,
                  std::max(depth, width) <= 64 ? 2 : 1);
}

}  // namespace pippin::gpu
