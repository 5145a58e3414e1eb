#include "ir/parser.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "ir/scalar.h"

namespace pippin {
namespace {

class Reader;
Graph read_graph(Reader& reader);

/// The tokens of the text, and the attribute values that they spell.
class Reader {
 public:
  Reader(std::string_view source, std::span<const Op> ops) : rest_(source), ops_(ops) {}

  std::string_view rest() const { return rest_; }
  bool at_end_of_graph() { return next() == '\0' || next() == '}'; }
  bool at_end_of_line() {
    if (next() == '#') rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    return at_end_of_graph() || next() == '\n';
  }

  /// With default attributes.
  Op op() {
    const std::string name = word();
    const auto found =
        std::find_if(ops_.begin(), ops_.end(), [&](const Op& op) { return op.name() == name; });
    check(found != ops_.end(), "there is no op \"{}\"", name);
    return found->clone();
  }

  bool accept(std::string_view token) {
    next();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(text("\"{}\"", token));
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    fail("expected {}, but found \"{}\"", wanted,
         rest_.substr(0, std::min<size_t>(rest_.find('\n'), 20)));
  }

  /// An identifier, or anything in double quotes.
  std::string word() {
    std::string result;
    if (accept("\"")) {
      for (char c = take(); c != '"'; c = take()) {
        const bool escaped = c == '\\';
        if (escaped) c = take();
        result += escaped && c == 'n' ? '\n' : c;
      }
      return result;
    }
    while (!rest_.empty() && is_word(rest_[0])) result += take();
    if (result.empty()) unexpected("a name");
    return result;
  }

  /// Calls `item` for each element of a comma-separated list.
  void list(std::string_view open, std::string_view close, const auto& item) {
    expect(open);
    if (accept(close)) return;
    do {
      item();
    } while (accept(","));
    expect(close);
  }

  template <class T>
  T get() {
    T value{};
    read(&value);
    return value;
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  void read(T* number) {
    next();
    const auto [end, problem] = std::from_chars(rest_.begin(), rest_.end(), *number);
    if (problem != std::errc{}) unexpected("a number");
    rest_.remove_prefix(end - rest_.begin());
  }

  template <class List>
    requires requires(List items) { items.push_back({}); }
  void read(List* items) {
    *items = {};
    list("[", "]", [&] { items->push_back(get<typename List::value_type>()); });
  }

  void read(bool* flag) {
    *flag = accept("true");
    if (!*flag) expect("false");
  }

  void read(std::string* name) { *name = word(); }

  void read(Choice choice) {
    const auto found = std::find(choice.names.begin(), choice.names.end(), word());
    check(found != choice.names.end(), "expected one of {}", joined(choice.names));
    *choice.index = static_cast<uint8_t>(found - choice.names.begin());
  }

  void read(DType* dtype) {
    const std::string name = word();
    const auto found = dtype_named(name);
    if (!found) fail("there is no element type \"{}\"", name);
    *dtype = *found;
  }

  void read(Type* type) { *type = {get<DType>(), get<Shape>()}; }

  void read(Dim* dim) {
    *dim = product();
    while (accept("+") || next() == '-') *dim = *dim + product();
  }

  void read(Literal* literal) {
    const auto dtype = get<DType>();
    const auto shape = get<Extents>();
    const auto elements = [&]<class T>(T) {
      std::vector<T> values;
      list("{", "}", [&] { values.push_back(get<T>()); });
      return tensor_of(dtype, shape, values);
    };
    *literal = Literal::of(widened(dtype) == DType::f32 ? elements(float{})
                                                        : visit_exact(dtype, elements));
  }

  void read(Subgraph* graph) {
    check(++nesting_ <= kMaxNesting, "a graph is nested too deeply: {} levels are the limit",
          kMaxNesting);
    expect("{");
    *graph = std::make_shared<const Graph>(read_graph(*this));
    expect("}");
    --nesting_;
  }

 private:
  static constexpr int kMaxNesting = 64;

  static bool is_word(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

  /// Skips spaces, and returns the character after them.
  char next() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
    return rest_.empty() ? '\0' : rest_[0];
  }

  char take() {
    check(!rest_.empty() && rest_[0] != '\n', "the line ends inside quotes");
    const char c = rest_[0];
    rest_.remove_prefix(1);
    return c;
  }

  Dim product() {
    Dim result = accept("-") ? -factor() : factor();
    while (accept("*")) result = result * factor();
    return result;
  }

  Dim factor() {
    if (next() >= '0' && next() <= '9') return get<int64_t>();
    const std::string name = word();
    if (!accept("(")) return Dim::symbol(name);
    if (name == "signed") {
      const std::string symbol = word();
      expect(")");
      return Dim::signed_symbol(symbol);
    }
    check(++nesting_ <= kMaxNesting, "a dimension is nested too deeply: {} levels are the limit",
          kMaxNesting);
    const auto a = get<Dim>();
    expect(",");
    const auto b = get<Dim>();
    expect(")");
    --nesting_;
    if (name == "floor_div") return floor_div(a, b);
    if (name == "min") return min(a, b);
    if (name == "max") return max(a, b);
    check(name == "broadcast", "there is no function \"{}\" of dimensions", name);
    return broadcast(a, b);
  }

  std::string_view rest_;
  std::span<const Op> ops_;
  int nesting_ = 0;
};

class GraphParser {
 public:
  void read_line(Reader& line) {
    if (line.at_end_of_line()) return;
    if (line.accept("require ")) {
      read_requirement(line);
    } else if (line.accept("output ")) {
      std::string name = line.word();
      line.expect("=");
      line.expect("%");
      graph_.output(std::move(name), value_named(line.word()));
    } else {
      read_node(line);
    }
    if (!line.at_end_of_line()) line.unexpected("the end of the line");
  }

  Graph finish() { return std::move(graph_); }

 private:
  Value value_named(const std::string& name) const {
    const auto found = values_.find(name);
    check(found != values_.end(), "%{} is not defined", name);
    return found->second;
  }

  static void read_attribute(Reader& line, const Op& op) {
    const std::string name = line.word();
    line.expect("=");
    for (const Attribute& attribute : op.attributes()) {
      if (attribute.name != name) continue;
      return std::visit([&](auto field) { line.read(field); }, attribute.field);
    }
    fail("{} has no attribute \"{}\"", op.name(), name);
  }

  void read_node(Reader& line) {
    line.expect("%");
    const std::string name = line.word();
    line.expect("=");
    const Op op = line.op();
    std::vector<Value> operands;
    line.list("(", ")", [&] {
      if (line.accept("%")) return operands.push_back(value_named(line.word()));
      read_attribute(line, op);
    });
    graph_.set_origins({std::make_shared<SourceOp>(SourceOp{std::string(op.name()), name})});
    const Value value = graph_.add(op, std::move(operands));
    check(values_.emplace(name, value).second, "%{} is defined twice", name);
    if (line.accept(":")) {
      const auto stated = line.get<Type>();
      check(stated == value.type(), "%{} has the type {}, not {}", name, value.type(), stated);
    }
  }

  void read_requirement(Reader& line) {
    const auto left = line.get<Dim>();
    for (size_t i = 0; i < Requirement::kSigns.size(); ++i) {
      if (!line.accept(Requirement::kSigns[i])) continue;
      graph_.set_origins({});
      return graph_.require(
          {left, static_cast<Requirement::Relation>(i), line.get<Dim>(), line.word()});
    }
    line.unexpected(text("one of {}", joined(Requirement::kSigns, " ")));
  }

  Graph graph_;
  std::map<std::string, Value> values_;
};

Graph read_graph(Reader& reader) {
  GraphParser parser;
  do {
    parser.read_line(reader);
  } while (reader.accept("\n"));
  return parser.finish();
}

}  // namespace

Graph parse_graph(std::string_view source, std::span<const Op> ops) {
  Reader reader(source, ops);
  try {
    Graph graph = read_graph(reader);
    if (!reader.rest().empty()) reader.unexpected("the end of the text");
    return graph;
  } catch (const Error& error) {
    const auto line = 1 + std::count(source.data(), reader.rest().data(), '\n');
    throw Error(text("line {}: {}", line, error.message()), error.hint());
  }
}

}  // namespace pippin
