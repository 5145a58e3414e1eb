// A recurrent layer, as one launch for each step, with a thread for each unit of each sequence. A
// GRU that resets its state before it multiplies takes two.

#include "ops/recurrent.h"

#include "devices/gpu/kernels.h"

namespace pippin::gpu {
namespace {

constexpr std::string_view kRecurrentFields =
    "x, matrices, terms, y, reset, count, units, part, step";

constexpr std::string_view kStart = R"(
  typedef i64 Index;
  if (ITEM >= p.count) return;
  const Index row = QUOTIENT(ITEM, p.units), j = ITEM - row * p.units;
  GLOBAL const $T* const x = AT($T, p.x) + (p.step * p.count + row * p.units) * $gates + j;
  GLOBAL $T* const h = AT($T, p.y) + p.step * p.count + row * p.units;
  GLOBAL $T* const reset = AT($T, p.reset) + row * p.units;)";

constexpr std::string_view kWeighted = R"(
  $T $sum = 0;
  for (Index k = 0; k < p.units; ++k) {
    $sum = fma($state[k], AT($T, p.matrices)[($place * p.units + k) * p.units + j], $sum);
  })";

class StepText {
 public:
  explicit StepText(Value node)
      : op_(*node.as<Recurrent>()), dtype_(node.dtype()), has_terms_(node->operands.size() == 4) {
    code_.add(fill(kStart, {{"T", type_name(dtype_)}, {"gates", std::to_string(op_.gates())}}));
  }

  std::string reset() {
    code_.add(text("reset[j] = h[j] * {};", gru_gate(0)));
    return code_.text();
  }

  std::string next() {
    const std::string h = op_.cell == Cell::rnn ? rnn() : op_.cell == Cell::lstm ? lstm() : gru();
    code_.add(text("h[p.count + j] = {};", h));
    return code_.text();
  }

 private:
  std::string define(const std::string& definition) {
    std::string name = text("v{}", names_++);
    code_.add(text("const {} {} = {};", dtype_, name, definition));
    return name;
  }

  std::string x(int gate) const { return text("x[{} * p.units]", op_.places[gate]); }
  std::string term(int gate) const {
    return text("AT({}, p.terms)[{} * p.units + j]", dtype_, op_.places[gate]);
  }

  std::string weighted(const std::string& state, int gate) {
    std::string sum = text("v{}", names_++);
    code_.add(fill(kWeighted, {{"T", type_name(dtype_)},
                               {"sum", sum},
                               {"state", state},
                               {"place", std::to_string(op_.places[gate])}}));
    return sum;
  }

  /// A NaN stays one.
  std::string clamped(const std::string& name, double low, double high) {
    return define(text("{0} < {1} ? {1} : {0} > {2} ? {2} : {0}", name, number(dtype_, low),
                       number(dtype_, high)));
  }

  std::string activated(Activation activation, const std::string& definition) {
    std::string v = define(definition);
    switch (activation) {
      case Activation::sigmoid: return define(computed(Fn::sigmoid, dtype_, v, v));
      case Activation::tanh: return define(computed(Fn::tanh, dtype_, v, v));
      case Activation::relu: return clamped(v, 0, HUGE_VAL);
      case Activation::hard_sigmoid:
        return clamped(define(text("{} * {} + {}", number(dtype_, 0.2), v, number(dtype_, 0.5))), 0,
                       1);
      case Activation::linear: break;
    }
    return v;
  }

  std::string rnn() { return activated(op_.candidate, x(0) + " + " + weighted("h", 0)); }

  std::string biased(const std::string& state, int gate) {
    const std::string sum = weighted(state, gate);
    return has_terms_ ? text("({} + {})", sum, term(gate)) : sum;
  }
  std::string gru_gate(int gate) {
    return activated(op_.gate, x(gate) + " + " + biased("h", gate));
  }

  std::string gru() {
    std::string past = biased(op_.cell == Cell::gru ? "reset" : "h", 2);
    if (op_.cell == Cell::gru_reset_after) past += " * " + gru_gate(0);
    const std::string n = activated(op_.candidate, x(2) + " + " + past);
    return text("{0} + {1} * (h[j] - {0})", n, gru_gate(1));
  }

  std::string lstm() {
    std::string c = define("h[p.part + j]");
    const auto opening = [&](int gate) {
      const std::string sum = x(gate) + " + " + weighted("h", gate);
      return activated(op_.gate, has_terms_ ? text("{} + {} * {}", sum, term(gate), c) : sum);
    };
    const std::string z = activated(op_.candidate, x(3) + " + " + weighted("h", 3));
    const std::string input = opening(0);
    c = clamped(define(text("{} * {} + {} * {}", opening(1), c, input, z)), -op_.clip, op_.clip);
    code_.add(text("h[p.part + p.count + j] = {};", c));
    const std::string output = opening(2);
    return output + " * " + activated(op_.output, c);
  }

  const Recurrent& op_;
  DType dtype_;
  bool has_terms_;
  Statements code_;
  int names_ = 0;
};

}  // namespace

Bind lower_recurrent(const Fusion& fusion, Unit& unit) {
  const Value node = fusion.alone;
  std::vector<Entry> entries;
  if (node.as<Recurrent>()->cell == Cell::gru) {
    entries.push_back(unit.add("reset", std::string(kRecurrentFields), StepText(node).reset()));
  }
  entries.push_back(unit.add("recurrent", std::string(kRecurrentFields), StepText(node).next()));

  return [=](ScriptWriter& writer) {
    Binder& binder = writer.binder;
    const Place x = binder.read_dense(node.operand(0));
    const Place matrices = binder.read_dense(node.operand(1));
    const Place state = binder.read(node.operand(2));
    const Place terms = node->operands.size() == 4 ? binder.read_dense(node.operand(3)) : x;
    const Place y = binder.write_dense(node);
    binder.copy(state, y.transposed({0, 2, 3}));

    const int64_t units = y.shape()[3];
    const int64_t count = y.shape()[2] * units;
    const int64_t flops = checked_mul(2 * count, units * x.shape()[2]) / std::ssize(entries);
    Words words;
    words << x << matrices << terms << y << binder.allocate(y.dtype, {count}, {0}) << count << units
          << y.strides()[0];
    for (int64_t step = 0; count > 0 && step < x.shape()[0]; ++step) {
      for (const Entry entry : entries) writer.launch(entry, count, Words(words) << step, flops);
    }
  };
}

}  // namespace pippin::gpu
