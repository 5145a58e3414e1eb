#include "devices/gpu/rows_text.h"

#include <algorithm>
#include <bit>

#include "devices/gpu/scalars.h"
#include "devices/gpu/unit.h"
#include "ops/ops.h"

namespace pippin::gpu {
namespace {

/// These bound the text, and the depth of recursion.
constexpr size_t kMaxNodes = 400;
constexpr size_t kMaxStatements = 2000;

class RowsPrinter {
 public:
  RowsPrinter(const Fusion& fusion, int pack, std::optional<int> lane_bits)
      : fusion_(fusion), pack_(pack), lane_bits_(lane_bits) {
    if (fusion.body.size() > kMaxNodes) return;
    add(fill(kStart, {{"Index", pack > 1 ? "i32" : "i64"},
                      {"bits", lane_bits ? std::to_string(*lane_bits) : "p.lane_bits"}}));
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
    if (lane_bits) store_held();
    store();
  }

  std::optional<RowsText> result() const {
    if (statements_ == 0 || statements_ > kMaxStatements || !suits_pack_) return std::nullopt;
    return RowsText{text_, pack_, extents_, lane_bits_};
  }

 private:
  /// By node and column: the expression for a lane `l` of the pack.
  using Known = std::map<std::pair<int, std::string>, std::string>;

  /// One of the packs that a thread holds. One beyond the row repeats its last, and is not used.
  struct Held {
    std::string column;
    std::string is_inside;
  };

  // A thread beyond the last row works on that row, to reach the barriers, but stores nothing.
  static constexpr std::string_view kStart = R"(
    typedef $Index Index;
    SHARED u64 exchange[256];
    const int lanes = 1 << $bits, lane = THREAD & (lanes - 1);
    const bool is_active = (ITEM >> $bits) < p.count;
    LOCATE(is_active ? ITEM >> $bits : (Index)p.count - 1);)";

  // Summing in runs keeps the error of a long row small.
  static constexpr std::string_view kReductionStart = R"(
    for (Index first = lane * $pack; first < $width; first += 32 * lanes * $pack) {
      $T run = $identity;
      for (Index c = first; c < $width && c < first + 32 * lanes * $pack; c += lanes * $pack) {)";

  void add(const std::string& statement) {
    ++statements_;
    text_ += statement + '\n';
  }
  std::string fresh(char letter) { return text("{}{}", letter, names_++); }
  std::string each() const { return pack_ > 1 ? text("EACH(l, {}) ", pack_) : ""; }

  /// Where packs are taken, a fixed extent is a number, so that most tests of columns fold away.
  std::string word(Extent extent) {
    if (pack_ > 1 && extent.dim.is_constant()) {
      const int64_t value = extent.evaluate({});
      suits_pack_ &= extent.suits_packs(value, pack_);
      return std::to_string(value);
    }
    extents_.push_back(std::move(extent));
    return text("(Index)p.extents[{}]", extents_.size() - 1);
  }
  std::string columns(const Dim& dim) { return word({Extent::Kind::columns, dim}); }

  std::string element(Value value, size_t place, const std::string& column) const {
    const std::string row = text("PLACE({}, {})", type_name(value.dtype()), place);
    if (is_single(value)) return row;
    return pack_ > 1 ? text("({} + {})", row, column)
                     : text("({} + {} * (Index)p.steps[{}])", row, column, place);
  }

  std::vector<Held> held_in(const Dim& width) {
    const int64_t size = width.value();
    const int64_t stride = int64_t{pack_} << *lane_bits_;
    suits_pack_ &= size % pack_ == 0;
    std::vector<Held> packs;
    for (int64_t first = 0; first < size; first += stride) {
      const std::string column = text("({} + lane * {})", first, pack_);
      packs.push_back(first + stride <= size ? Held{column, "true"}
                                             : Held{text("min({}, {})", column, size - pack_),
                                                    text("{} < {}", column, size)});
    }
    return packs;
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
        add(text("const {0}x{1} {2} = LOAD({0}, {1}, {3});", type_name(dtype), pack_, name,
                 element(value, n, column)));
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
    const std::string start = number(node.dtype(), identity(kind));
    add(text("{} {} = {};", type, total, start));
    if (lane_bits_) {
      for (const auto& [column, is_inside] : held_in(x.dim(-1))) {
        const std::string term = at(x, column, held_);
        add(text("if ({}) {}{} = {};", is_inside, each(), total, combined(total, term)));
      }
    } else {
      add(fill(kReductionStart, {{"T", type},
                                 {"identity", start},
                                 {"pack", std::to_string(pack_)},
                                 {"width", columns(x.dim(-1))}}));
      Known known;
      const std::string term = at(x, "c", known);
      add(text("{}run = {};\n}}", each(), combined("run", term)));
      add(text("{} = {};\n}}", total, combined(total, "run")));
    }
    add(text("ACROSS_LANES({}, {}, {});", type, total, combined(total, "other")));
  }

  void store() {
    const std::vector<Value>& stores = fusion_.stores;
    std::vector<bool> is_done(stores.size());
    for (size_t first = 0; first < stores.size(); ++first) {
      const Dim& width = stores[first].dim(-1);
      if (is_done[first] || (lane_bits_ && width != 1)) continue;
      add(width == 1 ? "if (is_active && lane == 0) {"
                     : text("for (Index c = lane * {0}; is_active && c < {1}; c += lanes * {0}) {{",
                            pack_, columns(width)));
      Known known;
      for (size_t s = first; s < stores.size(); ++s) {
        if (stores[s].dim(-1) != width) continue;
        is_done[s] = true;
        add(assignment(s, "c", known));
      }
      add("}");
    }
  }

  /// The stores come last, since no load may be moved ahead of one.
  void store_held() {
    std::string statements;
    for (size_t s = 0; s < fusion_.stores.size(); ++s) {
      if (is_single(fusion_.stores[s])) continue;
      for (const auto& [column, is_inside] : held_in(fusion_.stores[s].dim(-1)))
        statements += text("if (is_active && {}) {}\n", is_inside, assignment(s, column, held_));
    }
    add(statements);
  }

  /// Computes a column of a result, and returns the statement that stores it.
  std::string assignment(size_t store, const std::string& column, Known& known) {
    const Value value = fusion_.stores[store];
    const std::string address = element(value, fusion_.loads.size() + store, column);
    const std::string result = at(value, column, known);
    if (pack_ == 1 || is_single(value)) return text("*{} = {};", address, result);
    const std::string type = text("{}x{}", type_name(value.dtype()), pack_);
    const std::string name = fresh('v');
    add(text("{0} {1};\n{2}{1}.at[l] = {3};", type, name, each(), result));
    return text("*(GLOBAL {}*){} = {};", type, address, name);
  }

  const Fusion& fusion_;
  int pack_;
  std::optional<int> lane_bits_;
  bool suits_pack_ = true;
  Known held_;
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

/// The lanes with which each thread has few enough packs to hold, if the widths are fixed.
std::optional<int> bits_to_hold(const Fusion& fusion, int pack) {
  constexpr int64_t kMaxPacks = 4;
  int64_t packs = 0;
  for (const auto* values : {&fusion.loads, &fusion.body}) {
    for (const Value value : *values) {
      if (is_single(value)) continue;
      if (!value.dim(-1).is_constant()) return std::nullopt;
      packs = std::max(packs, value.dim(-1).value() / pack);
    }
  }
  if (packs > kMaxPacks * kThreads) return std::nullopt;
  // Two packs fill a sector of the cache.
  const int64_t lanes = std::max(ceil_div(packs, kMaxPacks), std::clamp<int64_t>(packs, 1, 2));
  return std::bit_width(static_cast<uint64_t>(lanes - 1));
}

}  // namespace

std::optional<RowsText> general_rows(const Fusion& fusion) {
  return RowsPrinter(fusion, 1, {}).result();
}

std::optional<RowsText> packed_rows(const Fusion& fusion, int pack) {
  if (!can_take_packs(fusion)) return std::nullopt;
  if (const auto bits = bits_to_hold(fusion, pack)) {
    if (auto held = RowsPrinter(fusion, pack, bits).result()) return held;
  }
  return RowsPrinter(fusion, pack, {}).result();
}

}  // namespace pippin::gpu
