#include "devices/cpu/fft_sweep.h"

#include <bit>
#include <numbers>

#include "devices/cpu/fft_args.h"
#include "devices/cpu/loops.h"

namespace pippin::cpu {
namespace {

std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  for (const int64_t radix : kRadices) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return radices;
}

std::vector<float> as_pairs(int64_t count, const auto& number_at) {
  std::vector<float> pairs;
  for (int64_t k = 0; k < count; ++k) {
    const std::complex<float> z(number_at(k));
    pairs.insert(pairs.end(), {z.real(), z.imag()});
  }
  return pairs;
}

/// A sweep's factors, as panels.
class FactorTable {
 public:
  FactorTable(const Sweep::Factors& factors, int64_t panels, int64_t points) : points_(points) {
    if (!factors.at) return;
    panels_ = factors.differ_by_line ? panels : 1;
    table_ = Tensor(DType::f32, {panels_, points, kPointFloats});
    auto* to = table_.data<float>();
    for (int64_t i = 0; i < panels_ * points; ++i, to += kPointFloats) {
      for (int64_t lane = 0; lane < kMaxLanes; ++lane) {
        const std::complex<float> z =
            lane == 0 || factors.differ_by_line
                ? std::complex<float>(factors.at(i / points * kMaxLanes + lane, i % points))
                : std::complex<float>(to[0], to[kMaxLanes]);
        to[lane] = z.real();
        to[kMaxLanes + lane] = z.imag();
      }
    }
  }

  void apply(const FftLeaves& leaves, int64_t index, float* panel) const {
    if (panels_ == 0) return;
    leaves.multiply(panel, table_.data<float>() + index % panels_ * points_ * kPointFloats,
                    points_);
  }

 private:
  int64_t points_;
  int64_t panels_ = 0;
  Tensor table_;
};

/// Moves lines between memory and a panel.
class Mover {
 public:
  enum class Way : bool { to_panel, to_memory };

  Mover(const KernelSet& kernels, const Sweep::Lines& lines, Way way)
      : kernels_(kernels), place_(lines.place), longer_(lines.longer), way_(way) {}

  bool fills(Range lines, int64_t points) const {
    return lines.size() == kMaxLanes && points_ >= points && parts_ == 2;
  }

  void operator()(const Frame& frame, int64_t sheet, Range lines, float* panel) const {
    float* memory = frame.floats(place_) + sheet * place_.strides()[0] + lines.begin * line_;
    move(memory, panel, lines.size(), points_);
    if (lines.begin >= longer_) return;
    move(memory + points_ * point_, panel + points_ * kPointFloats,
         std::min(lines.end, longer_) - lines.begin, 1);
  }

 private:
  void move(float* memory, float* panel, int64_t lines, int64_t points) const {
    if (parts_ == 2 && part_ == 1 && line_ == 2 && lines == kMaxLanes) {
      if (way_ == Way::to_panel) return kernels_.fft->split(memory, point_, panel, points);
      return kernels_.fft->join(panel, memory, point_, points);
    }
    if (parts_ == 2 && point_ == 2 * part_)
      return copy({memory, part_, line_}, {panel, kMaxLanes, 1}, 2 * points, lines);
    for (int64_t part = 0; part < parts_; ++part) {
      copy({memory + part * part_, point_, line_}, {panel + part * kMaxLanes, kPointFloats, 1},
           points, lines);
    }
  }

  /// Both blocks have a column for each line.
  void copy(const Block& memory, const Block& panel, int64_t rows, int64_t lines) const {
    // Lines that are a power of two apart share a set of L1, so few of them move at a time, and
    // only as far as their part of the panel stays there too.
    constexpr int64_t kRows = 128;
    const bool is_crossed = line_ != 1;
    const int64_t width = is_crossed ? 4 : kMaxLanes;
    for (int64_t row = 0; row < rows; row += kRows) {
      for (int64_t line = 0; line < lines; line += width) {
        const auto part = [&](const Block& block, bool turned) {
          void* start = static_cast<float*>(block.data) + row * block.pitch + line * block.step;
          return turned ? Block{start, block.step, block.pitch}
                        : Block{start, block.pitch, block.step};
        };
        const int64_t down = std::min(kRows, rows - row);
        const int64_t across = std::min(width, lines - line);
        if (way_ == Way::to_panel) {
          copy_block(kernels_, DType::f32, part(memory, false), part(panel, false), down, across);
        } else {
          copy_block(kernels_, DType::f32, part(panel, is_crossed), part(memory, is_crossed),
                     is_crossed ? across : down, is_crossed ? down : across);
        }
      }
    }
  }

  const KernelSet& kernels_;
  Place place_;
  int64_t longer_;
  Way way_;
  int64_t points_ = place_.shape()[2];
  int64_t parts_ = place_.shape()[3];
  // The strides.
  int64_t line_ = place_.strides()[1];
  int64_t point_ = place_.strides()[2];
  int64_t part_ = place_.strides()[3];
};

class SweepKernel {
 public:
  SweepKernel(const KernelSet& kernels, const Sweep& sweep)
      : leaves_(*kernels.fft),
        length_(sweep.length),
        lines_(sweep.from.place.shape()[1]),
        is_inverse_(sweep.is_inverse),
        scale_(static_cast<float>(sweep.is_paired && is_inverse_ ? 2 * sweep.scale : sweep.scale)),
        read_(kernels, sweep.from, Mover::Way::to_panel),
        write_(kernels, sweep.to, Mover::Way::to_memory),
        before_(sweep.before, panels(), length_),
        after_(sweep.after, panels(), length_),
        roots_(as_pairs(length_, [&](int64_t k) { return root_of_unity(k, length_); })),
        shares_(as_pairs(sweep.is_paired ? length_ + 1 : 0, [&](int64_t k) {
          const auto share = (1.0 - std::complex(0.0, 1.0) * root_of_unity(k, 2 * length_)) / 2.0;
          return is_inverse_ ? std::conj(share) : share;
        })) {}

  int64_t panels() const { return ceil_div(lines_, kMaxLanes); }
  int64_t scratch_bytes() const { return 2 * panel_floats() * int64_t{sizeof(float)}; }

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) {
      auto* panel = reinterpret_cast<float*>(scratch);
      const int64_t index = *task % panels();
      const Range lines{index * kMaxLanes, std::min((index + 1) * kMaxLanes, lines_)};
      if (!read_.fills(lines, length_)) std::fill_n(panel, panel_floats(), 0.0F);
      read_(frame, *task / panels(), lines, panel);
      before_.apply(leaves_, index, panel);
      panel = transform(panel, panel + panel_floats());
      after_.apply(leaves_, index, panel);
      write_(frame, *task / panels(), lines, panel);
    }
  }

 private:
  int64_t panel_floats() const { return (length_ + 1) * kPointFloats; }

  /// Goes back and forth between two panels, and returns the one that it ends in.
  float* transform(float* panel, float* spare) const {
    const bool is_paired = !shares_.empty();
    const int64_t last = length_ * kPointFloats;
    if (is_paired && is_inverse_) {
      for (const int64_t end : {int64_t{0}, last})
        std::fill_n(panel + end + kMaxLanes, kMaxLanes, 0.0F);
      leaves_.untangle(panel, spare, shares_.data(), length_);
      std::swap(panel, spare);
    }
    int64_t done = 1;
    for (const int64_t radix : radices_) {
      leaves_.pass(
          {panel, spare, radix, length_ / done / radix, done, roots_.data(), is_inverse_, scale_});
      std::swap(panel, spare);
      done *= radix;
    }
    if (!is_paired || is_inverse_) return panel;
    std::copy_n(panel, kPointFloats, panel + last);
    leaves_.untangle(panel, spare, shares_.data(), length_);
    return spare;
  }

  const FftLeaves& leaves_;
  int64_t length_;
  int64_t lines_;
  bool is_inverse_;
  float scale_;
  Mover read_;
  Mover write_;
  FactorTable before_;
  FactorTable after_;
  std::vector<float> roots_;
  std::vector<float> shares_;  // Only for paired samples.
  std::vector<int64_t> radices_ = radices_of(length_);
};

}  // namespace

std::complex<double> root_of_unity(int64_t k, int64_t n) {
  return std::polar(1.0,
                    -2 * std::numbers::pi * static_cast<double>(k % n) / static_cast<double>(n));
}

bool is_smooth(int64_t length) {
  for (const int64_t radix : radices_of(length)) length /= radix;
  return length == 1;
}

Step sweep_step(const Machine& machine, const Sweep& sweep) {
  const SweepKernel kernel(machine.kernels, sweep);
  const Extents& shape = sweep.from.place.shape();
  const int64_t tasks = shape[0] * kernel.panels();
  const int64_t line_flops = 5 * sweep.length * std::bit_width<uint64_t>(sweep.length / 2);
  Step step = machine.step("fft", tasks, tasks * line_flops, kernel.scratch_bytes(), kernel);
  step.flops = shape[0] * shape[1] * line_flops;
  return step;
}

}  // namespace pippin::cpu
