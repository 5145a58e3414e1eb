#include "pippin/grad.h"

#include "api/promotion.h"
#include "ops/gradient.h"
#include "passes/differentiate.h"

namespace pippin {
namespace {

using Arrays = std::vector<Array>;

/// A node of its own, so that other uses of the same array don't count.
Array as_variable(std::string_view name, const Array& parameter) {
  return record(name, {parameter}, [&] {
    const DType dtype = promoted({parameter});
    if (!is_float(dtype)) {
      throw Error("only floats have gradients",
                  "pass integers and bools as arguments that are not differentiated");
    }
    const Value value = value_as(parameter, dtype);
    return exact(value.graph().add(Reshape{value.shape()}, {value}), dtype);
  });
}

Differentiated pulled_back(std::string_view name, const Function::Body& function,
                           const Arrays& parameters,
                           const std::function<Arrays(const Arrays&)>& cotangents_for) {
  Trace& trace = Trace::current();
  Arrays arguments;
  std::vector<Value> variables;
  for (const Array& parameter : parameters) {
    variables.push_back(trace.value_of(arguments.emplace_back(as_variable(name, parameter))));
  }
  Differentiated outcome{function(arguments), {}};

  std::vector<Seed> seeds;
  const Arrays cotangents = within(name, [&] { return cotangents_for(outcome.results); });
  for (size_t i = 0; i < cotangents.size(); ++i) {
    const Value result = trace.value_of(outcome.results[i]);
    if (!is_float(result.dtype())) continue;
    const Array cotangent = record(name, {outcome.results[i], cotangents[i]}, [&] {
      const Value given = value_as(cotangents[i], result.dtype());
      return exact(shaped("the cotangent", given, result.shape()), result.dtype());
    });
    seeds.push_back({result, trace.value_of(cotangent)});
  }

  trace.has_gradients = true;
  for (const Value gradient : differentiate(variables, seeds, trace.sizes())) {
    outcome.gradients.push_back(rounded(gradient, arguments[outcome.gradients.size()].dtype()));
  }
  return outcome;
}

}  // namespace

Array stop_gradient(const Array& x) {
  if (x.is_number()) return x;
  return record("stop_gradient", {x}, [&] {
    const Value value = Trace::current().value_of(x);
    return exact(value.graph().add(StopGradient{}, {value}), x.dtype());
  });
}

Differentiated detail::vjp(const Function::Body& function, const Arrays& parameters,
                           const Arrays& cotangents) {
  return pulled_back("vjp", function, parameters, [&](const Arrays& results) {
    check(results.size() == cotangents.size(), "the function has {} results, but {} cotangents",
          results.size(), cotangents.size());
    return cotangents;
  });
}

Differentiated detail::value_and_grad(const Function::Body& function, const Arrays& parameters) {
  return pulled_back("grad", function, parameters, [](const Arrays& results) {
    check(!results.empty(), "the function returns nothing");
    const Trace& trace = Trace::current();
    const Array& loss = results[0];
    if (loss.rank() == 0 && is_float(loss.dtype())) return Arrays{1.0};
    throw Error(text("the function must return one float, but returns {}{}", loss.dtype(),
                     evaluate(trace.value_of(loss).shape(), trace.sizes())),
                "take its sum or mean, or use vjp");
  });
}

}  // namespace pippin
