#include "runtime/layer.h"

#include <algorithm>

#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/typing.h"
#include "ops/blocks.h"
#include "ops/dequantize.h"
#include "ops/ops.h"
#include "passes/substitute.h"
#include "runtime/stand_in.h"

namespace pippin {
namespace {

constexpr std::string_view kInBf16 = " in bf16";
/// A constant with more elements gets a stand-in.
constexpr int64_t kMostSpelledElements = 4;

// The ops that only a line has.

struct LineInput {
  static constexpr std::string_view kName = "input";
  static constexpr Arity kArity{0};

  Type type;
  Extents strides;

  Attributes attributes() { return {{"type", &type}, {"strides", &strides}}; }
  Type infer(const Typing&) const { return type; }
};

struct LineOutput {
  static constexpr std::string_view kName = "output";
  static constexpr Arity kArity{1};

  Extents strides;

  Attributes attributes() { return {{"strides", &strides}}; }
  Type infer(const Typing& in) const { return in[0]; }
};

struct LineWeights : StandIn {
  static constexpr std::string_view kName = "weights";
  static constexpr Arity kArity{0};

  Attributes attributes() {
    return {{"type", &type}, {"strides", &strides}, {"low", &low},     {"high", &high},
            {"bits", &bits}, {"zeros", &zeros},     {"block", &block}, {"group", &group}};
  }
  Type infer(const Typing&) const { return type; }
};

struct LineSize {
  static constexpr std::string_view kName = "size";
  static constexpr Arity kArity{0};

  std::string symbol;
  int64_t value = 0;

  Attributes attributes() { return {{"of", &symbol}, {"is", &value}}; }
  Type infer(const Typing&) const { return {}; }
};

/// Whether a value is an input of the kernel's layer. A view of a constant is not.
bool is_fed(const Fusion& fusion, Value value) {
  if (!value.as<Input>() && std::ranges::count(fusion.reads, value) == 0) return false;
  while (value->op.is_view()) value = value.operand(0);
  return !value.as<Constant>();
}

/// The kernel's own nodes, what it reads, and what it takes in ahead of time. Inputs and constants
/// come just before their first use, which reads best.
std::vector<Value> nodes_of_layer(const Fusion& fusion) {
  std::map<int, Value> computed;
  for (std::vector<Value> pending = fusion.stores; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if (!node.as<Constant>() && !is_fed(fusion, node) && computed.emplace(node->id, node).second)
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  std::vector<Value> nodes;
  std::set<int> listed;
  for (const auto& [id, node] : computed) {
    for (const Value operand : node->operands) {
      if (listed.insert(operand->id).second) nodes.push_back(operand);
    }
    listed.insert(id);
    nodes.push_back(node);
  }
  return nodes;
}

/// The shape that a constant has a bit for each element of, if it is a mask.
Extents masked_shape(Value constant) {
  for (const Value node : constant.graph().nodes()) {
    const auto* op = node.as<Dequantize>();
    if (!op || op->parts(node->operands).mask != constant) continue;
    const int64_t bytes = element_count(constant.shape()).value();
    return ceil_div(element_count(op->shape), 8) == bytes ? op->shape : Extents{8 * bytes};
  }
  return {};
}

StandIn stand_in_for(Value constant) {
  StandIn weights = StandIn::like(constant.as<Constant>()->value.view, masked_shape(constant));
  // Blocks hold f16 scales, which larger bytes could make infinite.
  if (std::ranges::any_of(constant.graph().nodes(), &Value::as<Blocks>) &&
      constant.dtype() == DType::u8)
    weights.high = 0x3b;
  return weights;
}

class LineWriter {
 public:
  void add(const Op& op, std::span<const Value> operands = {}, std::string_view suffix = "") {
    std::vector<std::string> arguments;
    for (const Value operand : operands) arguments.push_back(text("%{}", operand->id));
    for (std::string& attribute : attribute_texts(op)) {
      if (!attribute.ends_with("=[]") && attribute != "zeros=0")
        arguments.push_back(std::move(attribute));
    }
    parts_.push_back(text("%{} = {}({}){}", parts_.size(), op.name(), joined(arguments), suffix));
  }

  std::string line() const { return joined(parts_, "; "); }

 private:
  std::vector<std::string> parts_;
};

/// Breaks the line at its semicolons, and drops its comment.
std::string as_lines(std::string_view line) {
  std::string lines;
  bool is_quoted = false;
  bool is_escaped = false;
  for (const char c : line) {
    if (c == '#' && !is_quoted) break;
    lines += c == ';' && !is_quoted ? '\n' : c;
    if (c == '"' && !is_escaped) is_quoted = !is_quoted;
    is_escaped = c == '\\' && !is_escaped;
  }
  return lines;
}

Graph parse_parts(std::string_view line) {
  std::vector<Op> ops = {LineInput{}, LineOutput{}, LineWeights{}, LineSize{}};
  ops.insert(ops.end(), all_ops().begin(), all_ops().end());
  try {
    return parse_graph(as_lines(line), ops);
  } catch (const Error& error) {
    fail("part{}", std::string_view(error.message()).substr(std::string_view("line").size()));
  }
}

void read_header(std::string_view header, Layer& layer) {
  if (header.ends_with(kInBf16)) {
    layer.precision = Precision::bf16;
    header.remove_suffix(kInBf16.size());
  }
  check(header.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == header.npos,
        "expected a kernel's name, but found \"{}\"", header);
  layer.kernel = header;
}

/// Returns the part's value in the layer's graph, if it has one.
Value read_part(Value part, std::vector<Value> operands, Layer& layer) {
  Graph& graph = layer.graph;
  check(!part->op.flags().control, "a layer has no control flow");
  if (const auto* input = part.as<LineInput>()) {
    layer.input_strides.push_back(input->strides);
    return graph.input(text("%{}", part->id), input->type);
  }
  if (const auto* output = part.as<LineOutput>()) {
    layer.output_strides.push_back(output->strides);
    graph.output(text("%{}", part->id), operands[0]);
    return {};
  }
  if (const auto* size = part.as<LineSize>()) {
    check(size->value >= 0, "a size is negative");
    layer.sizes[size->symbol] = size->value;
    return {};
  }
  if (const auto* weights = part.as<LineWeights>()) return graph.constant(weights->make(part->id));
  return graph.add(part->op, std::move(operands));
}

}  // namespace

Layer Layer::of(const Fusion& fusion, const Bindings& sizes, bool keeps_symbols,
                const std::function<Extents(Value)>& strides_of) {
  const auto unless_dense = [&](Value value) {
    const TensorView view(nullptr, value.dtype(), evaluate(value.shape(), sizes),
                          strides_of(value));
    return view.is_dense() ? Extents() : view.strides;
  };
  const Substitution numbers = keeps_symbols ? Substitution() : substitution_of(sizes);
  Layer layer;
  Symbols symbols;
  std::map<int, Value> copies;
  for (const Value node : nodes_of_layer(fusion)) {
    std::vector<Value> operands;
    Op op = node->op;
    if (is_fed(fusion, node)) {
      op = Input{std::to_string(node->id), node.type()};
      layer.input_strides.push_back(unless_dense(node));
    } else {
      for (const Value operand : node->operands) operands.push_back(copies.at(operand->id));
    }
    op = substituted(op, numbers);
    op.collect_symbols(symbols);
    copies[node->id] = layer.graph.add(op, std::move(operands));
  }
  for (const Value store : fusion.stores) {
    layer.graph.output(std::to_string(store->id), copies.at(store->id));
    layer.output_strides.push_back(unless_dense(store));
  }
  for (const std::string& symbol : symbols) layer.sizes[symbol] = sizes.at(symbol);
  return layer;
}

std::string to_line(const Layer& layer) {
  LineWriter writer;
  auto input_strides = layer.input_strides.begin();
  for (const Value node : layer.graph.nodes()) {
    const auto* constant = node.as<Constant>();
    if (node.as<Input>()) {
      writer.add(LineInput{node.type(), *input_strides++});
    } else if (!constant) {
      // An elementwise op's type goes without saying.
      writer.add(node->op, node->operands,
                 node->op.flags().elementwise ? "" : text(" : {}", node.type()));
    } else if (constant->value.view.element_count() > kMostSpelledElements) {
      writer.add(LineWeights{stand_in_for(node)});
    } else {
      writer.add(node->op);
    }
  }
  auto output_strides = layer.output_strides.begin();
  for (const Output& output : layer.graph.outputs())
    writer.add(LineOutput{*output_strides++}, {&output.value, 1});
  for (const auto& [symbol, value] : layer.sizes) writer.add(LineSize{symbol, value});
  return text("{}{}: {}", layer.kernel, layer.precision == Precision::bf16 ? kInBf16 : "",
              writer.line());
}

Layer parse_layer(std::string_view line) {
  Layer layer;
  if (const size_t colon = line.find(':'); colon < line.find('%')) {
    read_header(line.substr(0, colon), layer);
    line.remove_prefix(colon + 1);
  }
  const Graph parts = parse_parts(line);
  check(parts.outputs().empty() && std::ranges::any_of(parts.nodes(), &Value::as<LineOutput>),
        "it has no part such as \"%3 = output(%2)\", and may have been cut off");

  std::vector<Value> values;
  for (const Value part : parts.nodes()) {
    std::vector<Value> operands;
    for (const Value operand : part->operands) operands.push_back(values[operand->id]);
    layer.graph.set_origins(part->origins);
    values.push_back(within(text("part {}", part->id + 1),
                            [&] { return read_part(part, std::move(operands), layer); }));
  }
  return layer;
}

}  // namespace pippin
