#pragma once

#include <bit>
#include <concepts>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "pippin/array.h"
#include "pippin/model.h"

namespace pippin {

/// What a `Function` is called with: a borrowed view, or a number. A number arrives as one (see
/// `Array`), and may change from call to call at no cost.
class Argument {
 public:
  Argument(const TensorView& view) : view_(view) {}
  Argument(const Tensor& tensor) : view_(tensor.view()) {}
  Argument(double number) : Argument(DType::f64, std::bit_cast<int64_t>(number)) {}
  template <std::integral T>
  Argument(T number) : Argument(DType::i64, static_cast<int64_t>(number)) {}

  bool is_number() const { return number_.has_value(); }
  /// For a number, this points into the argument.
  TensorView view() const { return number_ ? TensorView(&*number_, view_.dtype, {}) : view_; }

 private:
  Argument(DType dtype, int64_t bits) : number_(bits) { view_.dtype = dtype; }

  TensorView view_;
  std::optional<int64_t> number_;
};

class TraceCache;

/// A function of arrays, as `compile` returns it. It is traced when it is first called with each
/// combination of ranks and types. It is cheap to copy, and many threads may run it at once.
class PIPPIN_API Function {
 public:
  using Body = std::function<std::vector<Array>(const std::vector<Array>&)>;

  /// Each op rounds to its own type, so `precision` may only be `declared` or `bf16`. `function`
  /// doesn't apply. With `borrow_weights`, what the body captures must stay valid and unchanged.
  explicit Function(Body body, const Options& options = {});

  /// Returns new tensors.
  std::vector<Tensor> run(const std::vector<Argument>& arguments) const;
  /// Writes into the caller's buffers. A result may overlap an argument, which gives that argument
  /// up: the results are those that separate buffers would hold.
  void run(const std::vector<Argument>& arguments, const std::vector<TensorView>& results) const;
  /// One description for each kernel that `run` would run, in order.
  std::vector<std::string> kernels(const std::vector<Argument>& arguments) const;

  /// Makes this function part of another, which is being traced.
  std::vector<Array> operator()(const std::vector<Array>& arguments) const {
    return (*body_)(arguments);
  }

 private:
  std::shared_ptr<const Body> body_;
  std::shared_ptr<TraceCache> cache_;
};

namespace detail {

PIPPIN_API void check_argument_count(size_t taken, size_t given);

template <class Result, class... Parameters>
Function::Body as_body(std::function<Result(Parameters...)> callable) {
  return [callable = std::move(callable)](const std::vector<Array>& all) -> std::vector<Array> {
    if constexpr (std::is_invocable_v<decltype(callable), decltype(all)>) {
      return {callable(all)};
    } else {
      check_argument_count(sizeof...(Parameters), all.size());
      return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) -> std::vector<Array> {
        return {callable(all[kIndex]...)};
      }(std::index_sequence_for<Parameters...>());
    }
  };
}

}  // namespace detail

/// `callable` takes some `Array`s or one vector of them, and returns an `Array` or a vector. It
/// runs only to be traced, perhaps on several threads at once, so it should have no other effects.
template <class Callable>
Function compile(Callable callable, const Options& options = {}) {
  return Function(detail::as_body(std::function(std::move(callable))), options);
}

}  // namespace pippin
