// Of the inputs with the most axes, the largest leads: tiles are laid out on it. Every other input
// and output has them at a resolution of its own, which is a whole multiple or fraction of the
// leader's.

#include "tools/tiling.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/strides.h"
#include "runtime/executable.h"

namespace pippin {
namespace {

/// The tiles along one axis of one array.
struct Cuts {
  /// They start every `tile - overlap` elements, but for the last, which ends with the axis.
  static Cuts laid_out(int64_t size, int64_t tile, int64_t overlap, int64_t blend) {
    Cuts cuts{size, tile, static_cast<double>(blend)};
    for (int64_t start = 0; start + tile < size; start += tile - overlap)
      cuts.starts.push_back(start);
    cuts.starts.push_back(std::max<int64_t>(size - tile, 0));
    return cuts;
  }

  /// For an array in which a tile has `length` elements.
  Cuts scaled_to(int64_t length) const {
    Cuts cuts{ceil_div(checked_mul(size, length), tile), length,
              blend * static_cast<double>(length) / static_cast<double>(tile)};
    for (const int64_t start : starts) cuts.starts.push_back(start * length / tile);
    return cuts;
  }

  /// What the tiles from `index` on count for at an element. It rises from 0 to 1 in the middle of
  /// that tile's overlap with the one before.
  double share_from(int64_t index, int64_t element) const {
    if (index == 0 || index == std::ssize(starts)) return index == 0 ? 1 : 0;
    const double seam = static_cast<double>(starts[index - 1] + tile + starts[index]) / 2;
    const double past = static_cast<double>(element) + 0.5 - seam;
    return blend == 0 ? (past > 0 ? 1 : 0) : std::clamp(0.5 + past / blend, 0.0, 1.0);
  }

  /// For each element of a tile that lies within the array. An element's weights sum to 1.
  std::vector<double> weights(int64_t index) const {
    std::vector<double> result;
    for (int64_t at = starts[index]; at < std::min(starts[index] + tile, size); ++at)
      result.push_back(share_from(index, at) - share_from(index + 1, at));
    return result;
  }

  int64_t size;
  int64_t tile;
  double blend = 0;
  std::vector<int64_t> starts{};
};

/// An input or an output, whole and as one run has it.
struct Port {
  std::string name;
  Tensor batch;
  /// By axis: which of the grid's axes it is, or -1. The grid's first is the inputs' batch.
  Axes grid_axes;
  std::vector<Cuts> cuts{};  // By axis too. One that is not the grid's has a single tile.
  TensorView whole{};

  int64_t tile_along(size_t axis, const Extents& tile) const {
    return grid_axes[axis] < 0 ? 0 : tile[grid_axes[axis]];
  }
};

TensorView slice(TensorView view, size_t axis, int64_t start, int64_t count) {
  view.data = static_cast<std::byte*>(view.data) + start * view.strides[axis] * size_of(view.dtype);
  view.shape[axis] = count;
  return view;
}

/// Copies a tile into its seat in the batch. Past the end of the array, its edge is repeated.
void gather(const Port& port, const Extents& tile, int64_t seat) {
  const TensorView target = slice(port.batch, 0, seat, 1);
  TensorView from = port.whole;
  TensorView filled = target;
  for (size_t axis = 0; axis < from.rank(); ++axis) {
    const Cuts& cuts = port.cuts[axis];
    const int64_t start = cuts.starts[port.tile_along(axis, tile)];
    filled.shape[axis] = std::min(cuts.tile, from.shape[axis] - start);
    from = slice(from, axis, start, filled.shape[axis]);
  }
  copy_elements(from, filled);
  for (size_t axis = 0; axis < from.rank(); ++axis) {
    const int64_t end = filled.shape[axis];
    if (end == target.shape[axis]) continue;
    const TensorView rest = slice(filled, axis, end, target.shape[axis] - end);
    TensorView edge = slice(filled, axis, end - 1, rest.shape[axis]);
    edge.strides[axis] = 0;
    copy_elements(edge, rest);
    filled.shape[axis] = target.shape[axis];
  }
}

template <class T>
void add_weighted(const TensorView& from, std::span<const std::vector<double>> weights,
                  const TensorView& to) {
  const Tensor values(to.dtype, to.shape);
  copy_elements(from, values);
  const T* value = values.data<T>();
  for_each_index(leading(to.shape, -1), [&](const Extents& index) {
    double outer = 1;
    for (size_t axis = 0; axis < index.size(); ++axis) outer *= weights[axis][index[axis]];
    T* sum = static_cast<T*>(to.data) + offset_of(index, to.strides);
    for (const double inner : weights.back()) *sum++ += static_cast<T>(outer * inner) * *value++;
  });
}

/// Adds a seat's result to the whole output. What has no weight isn't read, and so may be NaN.
void scatter(const Port& port, const Extents& tile, int64_t seat) {
  TensorView from = slice(port.batch, 0, seat, 1);
  TensorView to = port.whole;
  std::vector<std::vector<double>> weights;
  for (size_t axis = 0; axis < to.rank(); ++axis) {
    const int64_t index = port.tile_along(axis, tile);
    std::vector<double>& line = weights.emplace_back(port.cuts[axis].weights(index));
    const int64_t skipped = std::ranges::find_if(line, std::identity()) - line.begin();
    std::erase(line, 0.0);
    from = slice(from, axis, skipped, std::ssize(line));
    to = slice(to, axis, port.cuts[axis].starts[index] + skipped, std::ssize(line));
  }
  if (!is_float(to.dtype)) return copy_elements(from, to);
  (to.dtype == DType::f64 ? add_weighted<double> : add_weighted<float>)(from, weights, to);
}

class TiledRun {
 public:
  TiledRun(const Model& model, const NamedViews& inputs, const Tiling& tiling)
      : model_(model), executable_(executable_of(model)), fed_(inputs) {
    check(model.states().empty(), "a model that keeps state cannot run in tiles");
    choose_leader();
    choose_axes(tiling.axes);
    choose_tile(tiling);
    for (const TensorSpec& spec : model.inputs()) add_input(spec);
    const std::vector<Extents> shapes = executable_.output_shapes(executable_.arguments(fed_, {}));
    for (size_t i = 0; i < shapes.size(); ++i) add_output(model.outputs()[i], shapes[i]);
    lay_out(tiling);
  }

  std::vector<Tensor> run(const TileProgress& progress) {
    std::vector<Tensor> results;
    NamedViews written;
    for (Port& port : outputs_) {
      Extents shape;
      for (const Cuts& cuts : port.cuts) shape.push_back(cuts.size);
      const Tensor& sum = results.emplace_back(widened(port.batch.dtype()), shape);
      std::ranges::fill(std::span(sum.data<char>(), sum.byte_count()), 0);
      port.whole = sum;
      written[port.name] = port.batch;
    }
    const int64_t total = element_count(grid_);
    progress(0, total);
    for (int64_t first = 0; first < total; first += seats_) {
      const int64_t end = std::min(first + seats_, total);
      for (int64_t seat = 0; seat < seats_; ++seat) {  // The last tile also fills any spare seats.
        for (const Port& port : inputs_)
          gather(port, index_of(std::min(first + seat, end - 1), grid_), seat);
      }
      model_.run(fed_, written);
      for (int64_t tile = first; tile < end; ++tile) {
        for (const Port& port : outputs_) scatter(port, index_of(tile, grid_), tile - first);
      }
      progress(end, total);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_narrow(outputs_[i].batch.dtype())) continue;
      const Tensor narrow(outputs_[i].batch.dtype(), results[i].shape());
      copy_elements(std::exchange(results[i], narrow), narrow);
    }
    return results;
  }

 private:
  void choose_leader() {
    const auto rank = [](const TensorView& view) {
      return std::pair(view.rank(), view.element_count());
    };
    for (const TensorSpec& spec : model_.inputs()) {
      const auto given = fed_.find(spec.name);
      if (given == fed_.end()) continue;
      const TensorView& view = given->second;
      check(view.memory == Memory::host, "input \"{}\" must be in the host's memory", spec.name);
      check(view.rank() == spec.shape.size(),
            "input \"{}\" has shape {}, but the model takes {} axes", spec.name, view.shape,
            spec.shape.size());
      if (view.dtype != spec.dtype) {
        throw Error(text("input \"{}\" has type {}, but the model takes {}", spec.name, view.dtype,
                         spec.dtype),
                    text("convert it to {}", spec.dtype));
      }
      if (!leader_ || rank(view) > rank(whole_)) std::tie(leader_, whole_) = std::pair(&spec, view);
    }
    executable_.arguments(fed_, {});  // Checks the names.
    check(leader_ != nullptr, "there is no input to cut into tiles");
    check(whole_.element_count() > 0, "input \"{}\" is empty", leader_->name);
  }

  void choose_axes(const std::vector<int64_t>& asked) {
    const auto rank = static_cast<int>(whole_.rank());
    for (int axis = 2; asked.empty() && axis < rank; ++axis) axes_.push_back(axis);
    for (const int64_t axis : asked) {
      check(axis != 0 && axis > -rank && axis < rank,
            "cannot cut axis {} of input \"{}\", which has {} axes, the first being the batch",
            axis, leader_->name, rank);
      const auto index = static_cast<int>(axis < 0 ? axis + rank : axis);
      check(std::ranges::count(axes_, index) == 0, "axis {} is named twice", index);
      axes_.push_back(index);
    }
    if (!axes_.empty()) return;
    throw Error(text("input \"{}\" has no axes after its batch and channels", leader_->name),
                "name the axes to cut");
  }

  /// What is asked for, or else what the model has or usually has.
  int64_t size_along(int axis, std::optional<int64_t> asked, std::string_view what) const {
    const int64_t fixed = leader_->shape[axis].size;
    check(asked.value_or(1) > 0, "the {} must be 1 or more, not {}", what, asked.value_or(0));
    check(fixed < 0 || asked.value_or(fixed) == fixed,
          "the {} is {}, but axis {} of input \"{}\" is fixed at {}", what, asked.value_or(0), axis,
          leader_->name, fixed);
    if (asked || fixed > 0) return asked.value_or(fixed);
    const auto traits = executable_.input_traits.find(leader_->name);
    if (traits != executable_.input_traits.end() && !traits->second.usual_shape.empty())
      return std::max<int64_t>(traits->second.usual_shape[axis], 1);
    if (axis == 0) return 1;
    throw Error(text("axis {} of input \"{}\" has no fixed size", axis, leader_->name),
                "give the size of a tile");
  }

  void choose_tile(const Tiling& tiling) {
    const std::vector<int64_t>& sizes = tiling.tile;
    check(sizes.size() <= 1 || sizes.size() == axes_.size(),
          "the tile has {} sizes, but {} axes are cut", sizes.size(), axes_.size());
    seats_ = size_along(0, tiling.batch, "batch size");
    for (size_t i = 0; i < axes_.size(); ++i) {
      std::optional<int64_t> asked;
      if (!sizes.empty()) asked = sizes[i % sizes.size()];
      tile_.push_back(size_along(axes_[i], asked, "tile size"));
    }
  }

  /// The leader's axes in an array of this rank. They are matched from the last, or from the first
  /// if the array lacks channels that come last. None if it has too few.
  Axes axes_in(size_t rank) const {
    Axes axes = axes_;
    for (int& axis : axes) axis += static_cast<int>(rank) - static_cast<int>(whole_.rank());
    if (std::ranges::min(axes) > 0) return axes;
    return std::cmp_less(std::ranges::max(axes_), rank) ? axes_ : Axes();
  }

  /// Whether its first axis is the batch. The model must say so, by a size or by a name, unless the
  /// input has as many axes as the leader.
  bool has_items(const TensorSpec& spec, const Extents& shape) const {
    const Dimension& own = spec.shape[0];
    const Dimension& leading = leader_->shape[0];
    if (shape[0] != whole_.shape[0] || own.size != leading.size) return false;
    if (own.size >= 0 || own.name == leading.name || shape.size() == whole_.rank()) return true;
    if (shape[0] == 1) return false;
    throw Error(text("input \"{}\" may or may not have an item for each of the {} in \"{}\"",
                     spec.name, shape[0], leader_->name),
                "run one item at a time, or export the model with one name for both batch axes");
  }

  /// Returns a port whose batch is cut, and which has one tile along every other axis.
  Port port_for(const TensorSpec& spec, const Extents& shape) const {
    Port port{spec.name, Tensor(spec.dtype, shape), Axes(shape.size(), -1)};
    for (const int64_t size : shape) port.cuts.push_back(Cuts::laid_out(size, size, 0, 0));
    port.cuts[0] = Cuts::laid_out(whole_.shape[0], 1, 0, 0);
    port.grid_axes[0] = 0;
    return port;
  }

  /// An input is cut where it doesn't fit the model, or can follow the leader's size. One that has
  /// an item for each of the leader's is dealt out with the tiles. Any other goes to each run.
  void add_input(const TensorSpec& spec) {
    if (!fed_.contains(spec.name) || spec.shape.empty()) return;
    const TensorView whole = fed_.at(spec.name);
    if (!has_items(spec, whole.shape)) return;

    Extents shape = whole.shape;
    shape[0] = seats_;
    const Axes axes = axes_in(shape.size());
    std::vector<size_t> cut;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Dimension& declared = spec.shape[axes[i]];
      const Dimension& leading = leader_->shape[axes_[i]];
      int64_t& size = shape[axes[i]];
      const bool follows = declared.size >= 0 ? size != declared.size
                                              : declared.name == leading.name ||
                                                    (shape.size() == whole_.rank() && size > 1);
      if (&spec != leader_ && !follows) continue;
      const int64_t covered = checked_mul(size, tile_[i]);
      size = declared.size >= 0 ? declared.size : covered / whole_.shape[axes_[i]];
      check(size > 0 && checked_mul(size, whole_.shape[axes_[i]]) == covered,
            "input \"{}\" has shape {}, so its tiles cannot cover the same parts as those of "
            "\"{}\", which has shape {}",
            spec.name, whole.shape, leader_->name, whole_.shape);
      cut.push_back(i);
    }
    for (size_t axis = 1; axis < shape.size(); ++axis) {
      if (spec.shape[axis].size < 0 || spec.shape[axis].size == shape[axis]) continue;
      throw Error(text("input \"{}\" has shape {}, but axis {} is not cut, and must have size {}",
                       spec.name, whole.shape, axis, spec.shape[axis].size),
                  text("the axes that are cut are {}; you may name others", joined(axes_)));
    }
    Port& port = inputs_.emplace_back(port_for(spec, shape));
    port.whole = whole;
    for (const size_t i : cut) port.grid_axes[axes[i]] = static_cast<int>(i) + 1;
    fed_[spec.name] = port.batch;
  }

  void add_output(const TensorSpec& spec, const Extents& shape) {
    const Axes axes = axes_in(shape.size());
    bool is_tile = !axes.empty() && shape[0] == seats_;
    for (size_t i = 0; is_tile && i < axes.size(); ++i) {
      const auto [less, more] = std::minmax({shape[axes[i]], tile_[i]});
      is_tile = less > 0 && more % less == 0;
    }
    if (!is_tile) {
      throw Error(text("output \"{}\" has shape {} for a batch of {} tiles of {}, so it cannot be "
                       "pieced together",
                       spec.name, shape, seats_, joined(tile_, " x ")),
                  "along each axis that is cut, it must be a whole multiple or fraction of a tile");
    }
    Port& port = outputs_.emplace_back(port_for(spec, shape));
    for (size_t i = 0; i < axes.size(); ++i) port.grid_axes[axes[i]] = static_cast<int>(i) + 1;
  }

  /// Calls `body(port, axis)` for each axis of a port that is the leader's `i`th to be cut.
  void for_each_cut(size_t i, const auto& body) {
    for (std::vector<Port>* ports : {&inputs_, &outputs_}) {
      for (Port& port : *ports) {
        const auto axis = std::ranges::find(port.grid_axes, static_cast<int>(i) + 1);
        if (axis != port.grid_axes.end()) body(port, axis - port.grid_axes.begin());
      }
    }
  }

  void lay_out(const Tiling& tiling) {
    grid_ = {whole_.shape[0]};
    for (size_t i = 0; i < axes_.size(); ++i) {
      const int64_t tile = tile_[i];
      int64_t grain = 1;  // Tiles start on whole elements of the coarsest array.
      for_each_cut(i, [&](const Port& port, size_t axis) {
        grain = std::lcm(grain, tile / std::gcd(tile, port.batch.shape()[axis]));
      });
      const int64_t size = round_up(whole_.shape[axes_[i]], grain);
      const int64_t overlap = tiling.overlap.value_or(tile / 4 / grain * grain);
      const int64_t blend = tiling.blend.value_or(overlap / 2);
      check(overlap >= 0 && (overlap < tile || size <= tile),
            "the overlap must be from 0 to {}, not {}", tile - 1, overlap);
      check(overlap % grain == 0, "the overlap must be a multiple of {}, by which the model scales",
            grain);
      check(blend >= 0 && blend <= overlap, "the blend must be from 0 to the overlap of {}, not {}",
            overlap, blend);

      Cuts cuts = Cuts::laid_out(size, tile, overlap, blend);
      cuts.size = whole_.shape[axes_[i]];
      grid_.push_back(std::ssize(cuts.starts));
      for_each_cut(i, [&](Port& port, size_t axis) {
        port.cuts[axis] = cuts.scaled_to(port.batch.shape()[axis]);
        if (!is_float(port.batch.dtype())) port.cuts[axis].blend = 0;  // Labels have no mean.
      });
    }
  }

  const Model& model_;
  const Executable& executable_;
  NamedViews fed_;  // What each run is given.

  const TensorSpec* leader_ = nullptr;
  TensorView whole_;
  Axes axes_;
  std::vector<int64_t> tile_;  // A size for each of those.
  int64_t seats_ = 0;          // The tiles in one run.
  Extents grid_;               // How many items there are, and how many tiles along each axis.

  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace

std::vector<Tensor> run_tiled(const Model& model, const NamedViews& inputs, const Tiling& tiling,
                              const TileProgress& progress) {
  return TiledRun(model, inputs, tiling).run(progress);
}

}  // namespace pippin
