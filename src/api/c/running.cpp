// The C API's contexts and tokens.

#include <algorithm>
#include <cmath>

#include "api/c/boundary.h"
#include "runtime/arguments.h"
#include "runtime/interrupt.h"
#include "runtime/session.h"

namespace pippin::c {
namespace {

TensorView from_c(const pippin_view& view) {
  check(view.dtype >= PIPPIN_BOOL && view.dtype <= PIPPIN_F64, "{} is not a pippin_dtype",
        view.dtype);
  const auto dtype = static_cast<DType>(view.dtype - code_of({}));
  if (view.rank == 0) return {view.data, dtype, {}};
  const Extents shape(std::span(required(view.shape, "the shape"), view.rank));
  check(std::ranges::min(shape) >= 0, "the shape [{}] has a negative size", joined(shape));
  if (!view.strides) return {view.data, dtype, shape};
  return {view.data, dtype, shape, Extents(std::span(view.strides, view.rank))};
}

pippin_view to_c(const TensorView& view) {
  return {view.data, code_of(view.dtype), view.rank(), view.shape.begin(), view.strides.begin()};
}

/// The views that a caller has set, for a model's inputs or for its outputs.
class Ports {
 public:
  Ports(const std::vector<TensorSpec>& specs, std::string_view role)
      : specs_(specs), role_(role), views_(specs.size()) {}

  size_t index_of(const char* name) const {
    return find_port(specs_, required(name, "name"), role_);
  }
  const std::optional<TensorView>& operator[](size_t index) const { return views_[index]; }

  void set(const char* name, const pippin_view* view) {
    std::optional<TensorView>& slot = views_[index_of(name)];
    try {
      slot = view ? std::optional(from_c(*view)) : std::nullopt;
    } catch (const Error&) {
      within(text("{} \"{}\"", role_, name), [] { throw; });
    }
  }

 private:
  const std::vector<TensorSpec>& specs_;
  std::string_view role_;
  std::vector<std::optional<TensorView>> views_;
};

class Runner {
 public:
  explicit Runner(const Model& model) : model_(model), state_(model.new_state()) {}

  Ports& inputs() { return inputs_; }
  Ports& outputs() { return outputs_; }

  void run() {
    has_results_ = false;
    gather_inputs();
    to_.clear();
    for (size_t i = 0; i < executable_.outputs.size(); ++i) {
      if (outputs_[i]) to_.push_back(*outputs_[i]);
    }
    if (to_.size() == executable_.outputs.size()) {
      append_states(to_);
      session_.run(from_, to_);
    } else {
      run_allocating();
    }
    has_results_ = true;
  }

  const TensorView& result(const char* name) const {
    const size_t index = outputs_.index_of(name);
    check(has_results_, "output \"{}\" has no value, since the latest run failed or there was none",
          name);
    return to_[index];
  }

  const TensorView& state(const char* name) const {
    const std::vector<TensorSpec>& specs = executable_.states;
    return state_.at(specs[find_port(specs, required(name, "name"), "state")].name).view();
  }

 private:
  void gather_inputs() {
    from_.clear();
    for (const TensorSpec& spec : executable_.inputs) {
      const std::optional<TensorView>& given = inputs_[from_.size()];
      from_.push_back(given ? *given : fallback_for(spec));
    }
    append_states(from_);
  }

  const TensorView& fallback_for(const TensorSpec& spec) const {
    const auto traits = executable_.input_traits.find(spec.name);
    if (traits == executable_.input_traits.end() || !traits->second.fallback) {
      throw Error(text("input \"{}\" is missing", spec.name), "give it with pippin_set_input");
    }
    return traits->second.fallback->view;
  }

  void append_states(std::vector<TensorView>& views) const {
    for (const TensorSpec& spec : executable_.states) views.push_back(state_.at(spec.name));
  }

  void run_allocating() {
    NamedViews given;
    for (size_t i = 0; i < executable_.outputs.size(); ++i) {
      if (outputs_[i]) given[executable_.outputs[i].name] = *outputs_[i];
    }
    allocated_ = session_.run_with_some(from_, given);
    to_.clear();
    for (const Tensor& tensor : allocated_) to_.push_back(outputs_[to_.size()].value_or(tensor));
  }

  Model model_;
  const Executable& executable_ = executable_of(model_);
  Session session_{executable_};
  State state_;
  Ports inputs_{executable_.inputs, "input"};
  Ports outputs_{executable_.outputs, "output"};
  // The views of the latest run. They keep their capacity, so that the next need not allocate.
  std::vector<TensorView> from_;
  std::vector<TensorView> to_;
  std::vector<Tensor> allocated_;
  bool has_results_ = false;
};

}  // namespace
}  // namespace pippin::c

using namespace pippin;
using namespace pippin::c;

struct pippin_context {
  Runner runner;
};

struct pippin_token {
  std::stop_source source;
};

pippin_status pippin_context_new(const pippin_model* model, pippin_context** context) {
  const auto accept = [&] {
    *required(context, "context") = nullptr;
    required(model, "model");
  };
  return call(accept, [&] { *context = new pippin_context{Runner(model->model)}; });
}

void pippin_context_free(pippin_context* context) { delete context; }

pippin_status pippin_set_input(pippin_context* context, const char* name, const pippin_view* view) {
  return call([&] { required(context, "context")->runner.inputs().set(name, view); });
}

pippin_status pippin_set_output(pippin_context* context, const char* name,
                                const pippin_view* view) {
  return call([&] { required(context, "context")->runner.outputs().set(name, view); });
}

pippin_status pippin_run(pippin_context* context) {
  return call([&] { required(context, "context"); }, [&] { context->runner.run(); });
}

pippin_status pippin_get_output(const pippin_context* context, const char* name,
                                pippin_view* view) {
  return call(
      [&] { *required(view, "view") = to_c(required(context, "context")->runner.result(name)); });
}

pippin_status pippin_get_state(pippin_context* context, const char* name, pippin_view* view) {
  return call(
      [&] { *required(view, "view") = to_c(required(context, "context")->runner.state(name)); });
}

pippin_status pippin_token_new(pippin_token** token) {
  return call([&] { *required(token, "token") = nullptr; }, [&] { *token = new pippin_token(); });
}

void pippin_token_free(pippin_token* token) { delete token; }

pippin_status pippin_token_cancel(pippin_token* token) {
  return call([&] { required(token, "token")->source.request_stop(); });
}

pippin_status pippin_run_until(pippin_context* context, const pippin_token* token, double seconds) {
  const auto accept = [&] {
    required(context, "context");
    check(!std::isnan(seconds), "seconds is not a number");
  };
  return call(accept, [&] {
    const CancelScope scope(token ? token->source.get_token() : std::stop_token(),
                            deadline_after(seconds));
    context->runner.run();
  });
}
