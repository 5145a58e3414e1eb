// The C API's errors, options and models.

#include <algorithm>
#include <charconv>
#include <exception>

#include "api/c/boundary.h"
#include "api/options.h"
#include "pippin/cancel.h"

struct pippin_options : pippin::Options {};

namespace pippin::c {
namespace {

/// The texts lie in the exception, so noting a failure needs no memory.
struct Failure {
  std::exception_ptr thrown;
  const char* message = "";
  const char* hint = "";
};

thread_local Failure latest;

int parse_threads(std::string_view value) {
  int count = 0;
  const auto [end, problem] = std::from_chars(value.begin(), value.end(), count);
  check(problem == std::errc{} && end == value.end(), "threads is \"{}\", which is not a count",
        value);
  return count == 0 ? 0 : thread_count(count);
}

void set_option(Options& options, std::string_view name, std::string_view value) {
  if (name == "devices") {
    options.devices = value;
  } else if (name == "precision") {
    options.precision = parse_precision(value);
  } else if (name == "threads") {
    options.threads = parse_threads(value);
  } else if (name == "memory_limit") {
    options.memory_limit = within(name, [&] { return parse_bytes(value); });
  } else if (name == "function") {
    options.function = value;
  } else if (name == "fetch") {
    options.fetch.emplace_back(value);
  } else if (name == "borrow_weights") {
    check(value == "true" || value == "false", "borrow_weights is \"{}\", not true or false",
          value);
    options.borrow_weights = value == "true";
  } else {
    throw Error(
        text("there is no option \"{}\"", name),
        "choose devices, precision, threads, memory_limit, function, fetch or borrow_weights");
  }
}

Options or_defaults(const Options* options) { return options ? *options : Options(); }

}  // namespace

pippin_status note_failure(pippin_status status) noexcept {
  latest = {std::current_exception()};
  try {
    throw;
  } catch (const Error& error) {
    latest.message = error.message().c_str();
    latest.hint = error.hint().c_str();
    return dynamic_cast<const Cancelled*>(&error) ? PIPPIN_CANCELLED : status;
  } catch (const std::bad_alloc&) {
    latest.message = "out of memory";
  } catch (const std::exception& error) {
    latest.message = error.what();
  } catch (...) {
    latest.message = "a device threw an exception of an unknown type";
  }
  return PIPPIN_FAILED;
}

Specs::Specs(const std::vector<TensorSpec>& specs) {
  for (const TensorSpec& spec : specs) {
    std::vector<int64_t>& shape = shapes_.emplace_back();
    std::vector<const char*>& names = axis_names_.emplace_back();
    for (const Dimension& axis : spec.shape) {
      shape.push_back(std::max<int64_t>(axis.size, -1));
      names.push_back(axis.size < 0 ? axis.name.c_str() : "");
    }
    specs_.push_back({spec.name.c_str(), code_of(spec.dtype), shape.size(), shape.data(),
                      names.data(), spec.is_optional});
  }
}

}  // namespace pippin::c

using namespace pippin;
using namespace pippin::c;

const char* pippin_error_message() { return latest.message; }
const char* pippin_error_hint() { return latest.hint; }
const char* pippin_version() { return version().data(); }  // It views a whole literal.

pippin_status pippin_options_new(pippin_options** options) {
  return call([&] { *required(options, "options") = nullptr; },
              [&] { *options = new pippin_options(); });
}

void pippin_options_free(pippin_options* options) { delete options; }

pippin_status pippin_options_set(pippin_options* options, const char* name, const char* value) {
  return call([&] {
    set_option(*required(options, "options"), required(name, "name"), required(value, "value"));
  });
}

pippin_status pippin_options_pin(pippin_options* options, const char* pattern, const char* device) {
  return call([&] {
    Pin pin{required(pattern, "pattern"), required(device, "device")};
    required(options, "options")->pins.push_back(std::move(pin));
  });
}

pippin_status pippin_load(const char* path, const pippin_options* options, pippin_model** model) {
  const auto accept = [&] {
    *required(model, "model") = nullptr;
    required(path, "path");
  };
  return call(accept, [&] { *model = new pippin_model{load(path, or_defaults(options))}; });
}

pippin_status pippin_load_onnx(const void* bytes, size_t size, const pippin_options* options,
                               pippin_model** model) {
  const auto accept = [&] {
    *required(model, "model") = nullptr;
    required(bytes, "bytes");
  };
  return call(accept, [&] {
    const std::span onnx(static_cast<const std::byte*>(bytes), size);
    *model = new pippin_model{load(onnx, or_defaults(options))};
  });
}

void pippin_model_free(pippin_model* model) { delete model; }

const pippin_spec* pippin_model_input(const pippin_model* model, size_t index) {
  return model ? model->inputs.find(index) : nullptr;
}

const pippin_spec* pippin_model_output(const pippin_model* model, size_t index) {
  return model ? model->outputs.find(index) : nullptr;
}

const pippin_spec* pippin_model_state(const pippin_model* model, size_t index) {
  return model ? model->states.find(index) : nullptr;
}

const char* pippin_model_label(const pippin_model* model, size_t index) {
  if (!model) return nullptr;
  const std::optional<Classes>& classes = model->model.classes();
  return classes && index < classes->labels.size() ? classes->labels[index].c_str() : nullptr;
}

const char* pippin_model_metadata(const pippin_model* model, const char* key) {
  if (!model || !key) return nullptr;
  for (const auto& [name, value] : model->model.metadata()) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}
