// A program that reduces, slices and concatenates along the last axis.
//
// A power of two of threads, its lanes, share each row. They pass over it once for each reduction,
// and once for each width of result. A value with one element in a row is computed once, and any
// other again in each pass, at the column where it is needed: its loads then come from the cache.

#include <algorithm>
#include <bit>

#include "devices/gpu/kernels.h"
#include "ops/ops.h"

namespace pippin::gpu {
namespace {

/// These bound the text, and the depth of recursion.
constexpr size_t kMaxNodes = 400;
constexpr size_t kMaxStatements = 2000;

bool is_single(Value value) { return value.rank() == 0 || value.dim(-1) == 1; }

/// A word that says where in a row something is.
struct Extent {
  enum class Kind : uint8_t {
    columns,  ///< `dim` itself.
    step,     ///< `step`, or 0 if a row of `dim` elements is one element to broadcast.
  };
  Kind kind;
  Dim dim;
  int64_t step = 1;

  int64_t evaluate(const Bindings& bindings) const {
    const int64_t size = dim.evaluate(bindings);
    return kind == Kind::columns ? size : size == 1 ? 0 : step;
  }
  bool suits_packs(int64_t value, int lanes) const {
    return kind == Kind::columns ? value % lanes == 0 : value == 1;
  }
};

class RowsText {
 public:
  /// A thread takes `pack` columns at a time.
  RowsText(const Fusion& fusion, int pack) : fusion_(fusion), pack_(pack) {
    if (fusion.body.size() > kMaxNodes) return;
    add(fill(kStart, {{"Index", pack > 1 ? "i32" : "i64"}}));
    for (const Value load : fusion.loads) {
      if (is_single(load)) define_single(load);
    }
    for (const Value node : fusion.body) {
      if (node.as<Reduce>()) {
        reduce(node);
      } else if (is_single(node)) {
        define_single(node);
      }
    }
    store();
  }

  bool is_complete() const { return statements_ > 0 && statements_ <= kMaxStatements; }
  const std::string& body() const { return text_; }
  const std::vector<Extent>& extents() const { return extents_; }

 private:
  /// By node and column: the expression for a lane `l` of the pack.
  using Known = std::map<std::pair<int, std::string>, std::string>;

  // A thread beyond the last row works on that row, to reach the barriers, but stores nothing.
  static constexpr std::string_view kStart = R"(
    typedef $Index Index;
    SHARED u64 exchange[256];
    const int lanes = 1 << p.lane_bits, lane = THREAD & (lanes - 1);
    const bool is_active = (ITEM >> p.lane_bits) < p.count;
    LOCATE(is_active ? ITEM >> p.lane_bits : (Index)p.count - 1);)";

  // Summing in runs keeps the error of a long row small.
  static constexpr std::string_view kReductionStart = R"(
    $T $total = $identity;
    for (Index first = lane * $pack; first < $width; first += 32 * lanes * $pack) {
      $T run = $identity;
      for (Index c = first; c < $width && c < first + 32 * lanes * $pack; c += lanes * $pack) {)";

  void add(const std::string& statement) {
    ++statements_;
    text_ += statement + '\n';
  }
  std::string fresh(char letter) { return text("{}{}", letter, names_++); }
  std::string each() const { return pack_ > 1 ? text("EACH(l, {}) ", pack_) : ""; }

  std::string word(Extent extent) {
    extents_.push_back(std::move(extent));
    return text("(Index)p.extents[{}]", extents_.size() - 1);
  }
  std::string columns(const Dim& dim) { return word({Extent::Kind::columns, dim}); }

  std::string element(Value value, size_t place, const std::string& column) const {
    const std::string row = text("PLACE({}, {})", type_name(value.dtype()), place);
    return is_single(value) ? row : text("({} + {} * (Index)p.steps[{}])", row, column, place);
  }

  /// Declares a pack, and returns its lane.
  std::string declare(DType dtype) {
    const std::string name = fresh('v');
    add(pack_ > 1 ? text("{} {}[{}];", type_name(dtype), name, pack_)
                  : text("{} {};", type_name(dtype), name));
    return pack_ > 1 ? name + "[l]" : name;
  }

  std::string at(Value value, const std::string& column, Known& known) {
    if (is_immediate(value)) return immediate(value);
    if (is_single(value)) return singles_.at(value->id);
    if (statements_ > kMaxStatements) return {};
    const auto found = known.find({value->id, column});
    if (found != known.end()) return found->second;
    return known[{value->id, column}] = compute(value, column, known);
  }

  std::string compute(Value value, const std::string& column, Known& known) {
    const DType dtype = value.dtype();
    const bool is_pack = pack_ > 1 && !is_single(value);
    std::string definition;
    if (const size_t n = std::ranges::find(fusion_.loads, value) - fusion_.loads.begin();
        n < fusion_.loads.size()) {
      if (is_pack) {
        const std::string name = fresh('v');
        add(text("FETCH({}, {}, {}, {}, p.steps[{}] != 0);", type_name(dtype), pack_, name,
                 element(value, n, column), n));
        return loaded(dtype, name + ".at[l]");
      }
      definition = loaded(dtype, "*" + element(value, n, column));
    } else if (const auto* slice = value.as<Slice>()) {
      const std::string start = columns(slice->start);
      const std::string step = word({Extent::Kind::step, slice->size, slice->step});
      return at(value.operand(0), define_column(text("{} + {} * {}", start, column, step)), known);
    } else if (value.as<Concat>()) {
      return choose_part(value, column, known);
    } else {
      std::vector<std::string> operands;
      for (const Value operand : value->operands) operands.push_back(at(operand, column, known));
      definition = expression(value, operands);
    }
    std::string name = is_pack ? declare(dtype) : fresh('v');
    add(is_pack ? text("{}{} = {};", each(), name, definition)
                : text("const {} {} = {};", type_name(dtype), name, definition));
    return name;
  }

  std::string define_column(const std::string& definition) {
    std::string name = fresh('c');
    add(text("const Index {} = {};", name, definition));
    return name;
  }

  std::string choose_part(Value concat, const std::string& column, const Known& known) {
    std::string result = declare(concat.dtype());
    const std::string step = word({Extent::Kind::step, concat.dim(-1)});
    std::string within = define_column(text("{} * {}", column, step));
    for (const Value part : concat->operands) {
      const std::string width = columns(part.dim(-1));
      add(text("if ({0} >= 0 && {0} < {1}) {{", within, width));
      Known inside = known;
      const std::string value = at(part, within, inside);
      add(text("{}{} = {};\n}}", each(), result, value));
      within = define_column(text("{} - {}", within, width));
    }
    return result;
  }

  void define_single(Value value) {
    Known known;
    singles_[value->id] = compute(value, "0", known);
  }

  void reduce(Value node) {
    const Reduction kind = node.as<Reduce>()->kind;
    const Value x = node.operand(0);
    const std::string type = type_name(node.dtype());
    const std::string total = singles_[node->id] = fresh('v');
    const auto combined = [&](const std::string& a, const std::string& b) {
      return computed(combiner(kind), node.dtype(), a, b);
    };
    add(fill(kReductionStart, {{"T", type},
                               {"total", total},
                               {"identity", number(node.dtype(), identity(kind))},
                               {"pack", std::to_string(pack_)},
                               {"width", columns(x.dim(-1))}}));
    Known known;
    const std::string term = at(x, "c", known);
    add(text("{}run = {};\n}}", each(), combined("run", term)));
    add(text("{} = {};\n}}", total, combined(total, "run")));
    add(text("ACROSS_LANES({}, {}, {});", type, total, combined(total, "other")));
  }

  void store() {
    const std::vector<Value>& stores = fusion_.stores;
    std::vector<bool> is_done(stores.size());
    for (size_t first = 0; first < stores.size(); ++first) {
      if (is_done[first]) continue;
      const Dim& width = stores[first].dim(-1);
      add(width == 1 ? "if (is_active && lane == 0) {"
                     : text("for (Index c = lane * {0}; is_active && c < {1}; c += lanes * {0}) {{",
                            pack_, columns(width)));
      Known known;
      for (size_t s = first; s < stores.size(); ++s) {
        if (stores[s].dim(-1) != width) continue;
        is_done[s] = true;
        store(stores[s], element(stores[s], fusion_.loads.size() + s, "c"), known);
      }
      add("}");
    }
  }

  void store(Value value, const std::string& address, Known& known) {
    const std::string result = at(value, "c", known);
    if (pack_ == 1 || is_single(value)) return add(text("*{} = {};", address, result));
    add(text("{0}x{1} {2};\n{3}{2}.at[l] = {4};\n*(GLOBAL {0}x{1}*){5} = {2};",
             type_name(value.dtype()), pack_, fresh('v'), each(), result, address));
  }

  const Fusion& fusion_;
  int pack_;
  std::string text_;
  size_t statements_ = 0;
  int names_ = 0;
  std::map<int, std::string> singles_;
  std::vector<Extent> extents_;
};

/// Single elements and packs meet only by broadcasting and by reduction.
bool can_take_packs(const Fusion& fusion) {
  return std::ranges::all_of(fusion.body, [](Value node) {
    const auto singles = std::ranges::count_if(node->operands, is_single);
    if (node.as<Reduce>() || node.as<Concat>() || node.as<Slice>()) {
      return singles == 0 && (node.as<Reduce>() || !is_single(node));
    }
    return !is_single(node) || singles == std::ssize(node->operands);
  });
}

struct Variant {
  Variant(const Fusion& fusion, int pack, Unit& unit) : pack(pack) {
    const RowsText code(fusion, pack);
    const size_t places = fusion.loads.size() + fusion.stores.size();
    extents = code.extents();
    extents.push_back({Extent::Kind::columns, 0});  // An array can't be empty.
    entry = unit.add(pack > 1 ? "packed_rows" : "rows",
                     text("{}, steps[{}], lane_bits, extents[{}]",
                          Space::fields(fusion.shape.size() - 1, places), places, extents.size()),
                     code.body());
  }

  int pack;
  std::vector<Extent> extents;
  Entry entry;
};

bool suits(const Variant& packed, const ScriptWriter& writer, const Fusion& fusion,
           const std::vector<Place>& places, const Space& rows) {
  for (const Extent& extent : packed.extents) {
    const int64_t value = extent.evaluate(writer.binder.bindings());
    if (!extent.suits_packs(value, packed.pack) || !is_small({}, value)) return false;
  }
  const size_t loads = fusion.loads.size();
  for (size_t n = 0; n < places.size(); ++n) {
    if (is_single(n < loads ? fusion.loads[n] : fusion.stores[n - loads])) continue;
    const int64_t step = places[n].strides().back();
    if (n < loads && step == 0) continue;
    if (step != 1 || !is_packable(writer, places[n], rows.strides[n], packed.pack)) return false;
  }
  return is_small(places, rows.count() * kThreads);
}

/// Enough lanes to cover a row, but only a warp of them, which needs no barrier, where the rows
/// alone fill a GPU. If it is the rows that are adjacent in memory, each gets one thread.
int lane_bits(const std::vector<Place>& places, int64_t rows, int64_t packs) {
  constexpr int64_t kManyRows = 2048;
  constexpr int64_t kEnoughWarps = 16384;  // Twice what an H100 holds at once.
  const Place& largest = *std::ranges::max_element(places, {}, &Place::distinct_count);
  if (rows >= kManyRows && std::abs(largest.strides().back()) > 1) return 0;
  const int64_t lanes = std::clamp<int64_t>(packs, 1, rows >= kEnoughWarps ? 32 : kThreads);
  return std::bit_width(static_cast<uint64_t>(lanes - 1));
}

void bind_rows(ScriptWriter& writer, const Fusion& fusion, const Variant& general,
               const std::optional<Variant>& packed) {
  Binder& binder = writer.binder;
  const Extents shape = leading(evaluate(fusion.shape, binder.bindings()), -1);
  std::vector<Place> places;
  for (const Value load : fusion.loads) places.push_back(binder.read(load));
  const Axes order = all_axes(fusion.shape.size());
  std::vector<Place> results;
  for (const Value store : fusion.stores) results.push_back(binder.write(store, order));
  for (const Place& result : results) {  // A later pass may read what an earlier one wrote over.
    places.push_back(binder.writes_in_place() ? binder.allocate(result.dtype, result.shape(), order)
                                              : result);
  }
  int64_t width = 0;
  for (Place& place : places) {
    place = broadcast_leading(place, shape, 1);
    width = std::max(width, place.shape().back());
  }

  const Space rows(shape, places);
  const Variant& variant =
      packed && suits(*packed, writer, fusion, places, rows) ? *packed : general;
  const int bits = lane_bits(places, rows.count(), ceil_div(width, variant.pack));
  Words words = rows.words(shape.size()) << strides_along(places, -1) << bits;
  for (const Extent& extent : variant.extents) words << extent.evaluate(binder.bindings());
  writer.launch(variant.entry, rows.count() << bits, std::move(words),
                rows.count() * width * std::ssize(fusion.body));
  for (size_t s = 0; s < results.size(); ++s)
    binder.copy(places[fusion.loads.size() + s], results[s]);
}

}  // namespace

bool is_short_enough(const Fusion& rows) { return RowsText(rows, 1).is_complete(); }

Bind lower_rows(const Fusion& fusion, Unit& unit) {
  const Variant general(fusion, 1, unit);
  std::optional<Variant> packed;
  const int pack = lanes_for(fusion.loads, fusion.stores);
  if (can_take_packs(fusion) && RowsText(fusion, pack).is_complete())
    packed.emplace(fusion, pack, unit);
  return [&fusion, general, packed](ScriptWriter& writer) {
    bind_rows(writer, fusion, general, packed);
  };
}

}  // namespace pippin::gpu
