#include "pippin/model.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <utility>

#include "api/options.h"
#include "arrays.h"
#include "base/error.h"
#include "bindings.h"
#include "import/onnx/loose_axes.h"
#include "runtime/interrupt.h"
#include "runtime/session.h"
#include "runtime/variants.h"
#include "tools/progress_bar.h"
#include "tools/tiling.h"

namespace pippin::python {
namespace {

/// Python handles signals on the main thread alone, so no other need wait for the GIL.
void handle_signals() {
  if (gettid() != getpid()) return;
  const nb::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

template <class Body>
auto without_gil(Body&& body) {
  const InterruptScope interruptible(handle_signals);
  const nb::gil_scoped_release released;
  return std::forward<Body>(body)();
}

/// Each may be absent. The timeout is in seconds.
CancelScope scope_for(const std::stop_source* cancel, std::optional<double> timeout) {
  const std::stop_token token = cancel ? cancel->get_token() : std::stop_token();
  return timeout ? CancelScope(token, deadline_after(*timeout)) : CancelScope(token);
}

/// The arrays of a dict as views, which are valid for as long as this lives.
class NamedArrays {
 public:
  using Borrow = BorrowedArray (*)(nb::handle);

  NamedArrays(const nb::dict& arrays, std::string_view role, Borrow borrow) {
    borrowed_.reserve(arrays.size());
    for (const auto [key, array] : arrays) {
      std::string name;
      if (!nb::try_cast(key, name)) fail("{} is not a name", nb::repr(key).c_str());
      try {
        views_[name] = borrowed_.emplace_back(borrow(array)).view();
      } catch (const Error& error) {
        throw Error(text("{} \"{}\": {}", role, name, error.message()), error.hint());
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_Exception)) throw;
        fail("{} \"{}\": is not an array: {}", role, name, nb::str(error.value()).c_str());
      }
    }
  }

  const NamedViews& views() const { return views_; }

 private:
  std::vector<BorrowedArray> borrowed_;
  NamedViews views_;
};

State state_in(const NamedArrays& arrays) {
  State state;
  for (const auto& [name, view] : arrays.views()) {
    check(view.is_dense(), "state \"{}\" is not C-contiguous", name);
    state.emplace(name, Tensor(view, nullptr));
  }
  return state;
}

nb::dict new_state(const Model& model) {
  nb::dict arrays;
  for (auto& [name, tensor] : model.new_state())
    arrays[nb::cast(name)] = to_numpy(std::move(tensor));
  return arrays;
}

/// Every output, in order: the array that `out` has for it, or else its tensor.
nb::dict outputs_of(const Model& model, std::vector<Tensor> tensors, const nb::dict& out) {
  nb::dict outputs;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const nb::object name = nb::cast(model.outputs()[i].name);
    outputs[name] = out.contains(name) ? nb::object(out[name]) : to_python(std::move(tensors[i]));
  }
  return outputs;
}

nb::dict run(const Model& model, const nb::dict& inputs, const nb::dict& out,
             const nb::dict& states, const std::stop_source* cancel,
             std::optional<double> timeout) {
  const CancelScope scope = scope_for(cancel, timeout);
  const NamedArrays given(inputs, "input", BorrowedArray::for_reading);
  const NamedArrays wanted(out, "output", BorrowedArray::for_writing);
  const NamedArrays kept(states, "state", BorrowedArray::for_writing);
  const State state = state_in(kept);
  const Executable& executable = executable_of(model);
  std::vector<Tensor> tensors = without_gil([&] {
    return executable.run_with_some(executable.arguments(given.views(), state), wanted.views());
  });
  return outputs_of(model, std::move(tensors), out);
}

/// A kernel, the type and name of its first source op, and its start and end by
/// `time.monotonic_ns`.
using TimedStep = std::tuple<std::string, std::string, std::string, int64_t, int64_t>;

std::vector<Tensor> run_timing(const Executable& executable, std::span<const TensorView> inputs,
                               const NamedViews& outputs, std::vector<TimedStep>& steps) {
  if (executable.variants) {
    return run_timing(*executable.variants->suited_to(inputs), inputs, outputs, steps);
  }
  const auto now = [] {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  };
  return Session(executable)
      .run_with_some(inputs, outputs, [&](const Step& step, const Frame& frame) {
        const int64_t start = now();
        step.run(frame);
        const int64_t end = now();
        const SourceOp* op =
            step.origins && !step.origins->empty() ? step.origins->front().get() : nullptr;
        steps.emplace_back(step.kernel, op ? op->type : "", op ? op->name : "", start, end);
      });
}

/// As `run`, and returns the steps that it took too.
nb::tuple run_timed(const Model& model, const nb::dict& inputs, const nb::dict& out,
                    const std::stop_source* cancel) {
  const CancelScope scope = scope_for(cancel, {});
  const NamedArrays given(inputs, "input", BorrowedArray::for_reading);
  const NamedArrays wanted(out, "output", BorrowedArray::for_writing);
  const Executable& executable = executable_of(model);
  std::vector<TimedStep> steps;
  std::vector<Tensor> tensors = without_gil([&] {
    return run_timing(executable, executable.arguments(given.views(), {}), wanted.views(), steps);
  });
  return nb::make_tuple(outputs_of(model, std::move(tensors), out), steps);
}

void run_into(const Model& model, const nb::dict& inputs, const nb::dict& outputs,
              const nb::dict& states, const std::stop_source* cancel,
              std::optional<double> timeout) {
  const CancelScope scope = scope_for(cancel, timeout);
  const NamedArrays given(inputs, "input", BorrowedArray::for_reading);
  const NamedArrays wanted(outputs, "output", BorrowedArray::for_writing);
  const NamedArrays kept(states, "state", BorrowedArray::for_writing);
  State state = state_in(kept);
  without_gil([&] { model.run(given.views(), wanted.views(), state); });
}

nb::dict run_in_tiles(const Model& model, const nb::dict& inputs, const Tiling& tiling,
                      const nb::callable& progress, const std::stop_source* cancel,
                      std::optional<double> timeout) {
  const CancelScope scope = scope_for(cancel, timeout);
  const NamedArrays given(inputs, "input", BorrowedArray::for_reading);
  std::vector<Tensor> tensors = without_gil([&] {
    return run_tiled(model, given.views(), tiling, [&](int64_t done, int64_t total) {
      const nb::gil_scoped_acquire acquired;
      progress(done, total);
    });
  });
  nb::dict outputs;
  for (size_t i = 0; i < tensors.size(); ++i)
    outputs[nb::cast(model.outputs()[i].name)] = to_numpy(std::move(tensors[i]));
  return outputs;
}

std::optional<std::vector<std::string>> labels(const Model& model) {
  const std::optional<Classes>& classes = model.classes();
  return classes ? std::optional(classes->labels) : std::nullopt;
}

/// An empty string, or no threads, leaves an option to its default.
Options make_options(const std::string& devices, const std::string& precision, int threads,
                     const std::string& function,
                     const std::vector<std::pair<std::string, std::string>>& pins,
                     const std::string& memory_limit, bool borrow_weights,
                     const std::vector<std::string>& fetch) {
  Options options{.devices = devices, .threads = threads, .function = function, .fetch = fetch};
  options.memory_limit = within("memory_limit", [&] { return parse_bytes(memory_limit); });
  options.borrow_weights = borrow_weights;
  for (const auto& [pattern, device] : pins) options.pins.push_back({pattern, device});
  if (!precision.empty()) options.precision = parse_precision(precision);
  return options;
}

/// A path comes as bytes, because it need not be UTF-8.
Model load_file(const nb::bytes& path, const Options& options) {
  const std::string name(path.c_str(), path.size());
  check(name.find('\0') == std::string::npos, "a path cannot hold a null byte");
  return without_gil([&] { return load(std::filesystem::path(name), options); });
}

/// If the model borrows the bytes, it is for the caller to keep them alive.
Model load_onnx(const nb::ndarray<const uint8_t, nb::c_contig>& onnx, const Options& options) {
  const auto bytes = std::as_bytes(std::span(onnx.data(), onnx.size()));
  return without_gil([&] { return load(bytes, options); });
}

/// `source` is a path, or else bytes that the caller keeps alive.
importer::ModelFile open_onnx(std::string_view source, bool is_path) {
  if (is_path) {
    const std::filesystem::path file(source);
    return importer::ModelFile::open(file.parent_path(), file);
  }
  const auto storage = Storage::hold({DType::u8, {std::ssize(source)}, source.data(), nullptr});
  return {storage, importer::model_message(*storage), {}};
}

/// An ONNX model with copies of `arrays` for some initializers, and perhaps with loose axes.
Model load_amended(const nb::bytes& path_or_onnx, bool is_path, const Options& options,
                   const nb::dict& arrays, bool is_loose) {
  namespace onnx = importer::onnx;
  const std::string_view source(path_or_onnx.c_str(), path_or_onnx.size());
  const std::string name(is_path ? source : "");
  check(name.find('\0') == std::string::npos, "a path cannot hold a null byte");
  const NamedArrays given(arrays, "initializer", BorrowedArray::for_reading);
  return without_gil([&] {
    const Settings settings(options);
    return within(name, [&] {
      onnx::Initializers copies;
      for (const auto& [key, view] : given.views())
        copies[key] = Literal::of(Tensor::copy_of(view));
      importer::ModelFile file = open_onnx(source, is_path);
      ImportedModel model = is_loose
                                ? onnx::import_with_loose_axes(std::move(file), std::move(copies))
                                : onnx::import_graph(file, {std::move(copies)});
      return Model(
          std::make_shared<Executable>(name, std::move(model), settings.targets, settings.compile));
    });
  });
}

}  // namespace

nb::list describe(const std::vector<TensorSpec>& specs) {
  nb::list rows;
  for (const TensorSpec& spec : specs) {
    nb::list shape;
    for (const Dimension& axis : spec.shape) {
      shape.append(axis.size < 0 ? nb::cast(axis.name) : nb::cast(axis.size));
    }
    rows.append(
        nb::make_tuple(spec.name, numpy_dtype(spec.dtype), nb::tuple(shape), spec.is_optional));
  }
  return rows;
}

void bind_model(nb::module_& module) {
  nb::class_<Options>(module, "Options").def(nb::new_(&make_options));
  nb::class_<std::stop_source>(module, "StopSource")
      .def(nb::init<>())
      .def("request_stop", [](std::stop_source& source) { source.request_stop(); })
      .def("stop_requested",
           [](const std::stop_source& source) { return source.stop_requested(); });
  using Sizes = std::vector<int64_t>;
  using Size = std::optional<int64_t>;
  nb::class_<Tiling>(module, "Tiling")
      .def(nb::init<Sizes, Sizes, Size, Size, Size>(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg().none());
  nb::class_<ProgressBar>(module, "ProgressBar")
      .def(nb::init<std::string>())
      .def("update", &ProgressBar::update);
  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return describe(model.inputs()); })
      .def("outputs", [](const Model& model) { return describe(model.outputs()); })
      .def("states", [](const Model& model) { return describe(model.states()); })
      .def("new_state", new_state)
      .def("metadata", &Model::metadata)
      .def("labels", labels)
      .def("run", run, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("run_into", run_into, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none())
      .def("run_tiled", run_in_tiles, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none())
      .def("run_timed", run_timed, nb::arg(), nb::arg(), nb::arg().none())
      .def("release_memory", &Model::release_memory, nb::call_guard<nb::gil_scoped_release>());
  module.def("load_file", load_file);
  module.def("load_onnx", load_onnx);
  module.def("load_amended", load_amended);
}

}  // namespace pippin::python
