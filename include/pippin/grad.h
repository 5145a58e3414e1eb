#pragma once

// Gradients, inside a function that `compile` is tracing. See docs/training.md.

#include <vector>

#include "pippin/function.h"

namespace pippin {

/// `x`, as a constant to whatever differentiates it.
PIPPIN_API Array stop_gradient(const Array& x);

struct Differentiated {
  std::vector<Array> results;
  std::vector<Array> gradients;  ///< One for each parameter, of its shape and type.
};

namespace detail {

PIPPIN_API Differentiated vjp(const Function::Body& function, const std::vector<Array>& parameters,
                              const std::vector<Array>& cotangents);
PIPPIN_API Differentiated value_and_grad(const Function::Body& function,
                                         const std::vector<Array>& parameters);

}  // namespace detail

// `function` is as for `compile`, and is called once with `parameters`, which must be floats. The
// arrays that it captures are constants.

/// The gradients of the sum of each result times its cotangent, which has its shape.
template <class Callable>
Differentiated vjp(Callable function, const std::vector<Array>& parameters,
                   const std::vector<Array>& cotangents) {
  return detail::vjp(detail::as_body(std::function(std::move(function))), parameters, cotangents);
}

/// The gradients of the first result, a float of rank 0. Any others are only handed on.
template <class Callable>
Differentiated value_and_grad(Callable function, const std::vector<Array>& parameters) {
  return detail::value_and_grad(detail::as_body(std::function(std::move(function))), parameters);
}

template <class Callable>
std::vector<Array> grad(Callable function, const std::vector<Array>& parameters) {
  return value_and_grad(std::move(function), parameters).gradients;
}

}  // namespace pippin
