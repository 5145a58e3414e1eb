// Gradients, losses, optimisers, checkpoints and trainable models. What C++ updates through a
// reference is returned.

#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "bindings.h"
#include "pippin/pippin.hpp"

namespace pippin::python {
namespace {

using Arrays = std::vector<Array>;
using Optional = std::optional<Array>;

void bind_gradients(nb::module_& ops) {
  ops.def("stop_gradient", stop_gradient);
  ops.def("vjp", [](const Function::Body& function, const Arrays& parameters, const Arrays& seeds) {
    const auto [results, gradients] = detail::vjp(function, parameters, seeds);
    return std::pair(results, gradients);
  });
  ops.def("value_and_grad", [](const Function::Body& function, const Arrays& parameters) {
    const auto [results, gradients] = detail::value_and_grad(function, parameters);
    return std::pair(results, gradients);
  });
}

void bind_training_layers(nb::module_& ops) {
  nb::class_<nn::Dropout>(ops, "Dropout").def(nb::init<Array, Arrays>());
  ops.def("dropout", nn::dropout);
  ops.def("fake_quantize", nn::fake_quantize);
  ops.def("batch_norm_training", [](const Array& x, const Arrays& statistics,
                                    const nn::NormOptions& options, const Array& momentum) {
    if (statistics.empty()) return Arrays{nn::batch_norm_training(x, nullptr, options, momentum)};
    nn::RunningStatistics running{statistics.at(0), statistics.at(1)};
    const Array y = nn::batch_norm_training(x, &running, options, momentum);
    return Arrays{y, running.mean, running.var};
  });
}

void bind_losses(nb::module_& ops) {
  using namespace losses;
  nb::class_<losses::Options>(ops, "LossOptions")
      .def(
          "__init__",
          [](losses::Options* self, const Optional& weights, uint8_t reduction) {
            new (self) losses::Options{weights, Reduce{reduction}};
          },
          nb::arg().none(), nb::arg());
  nb::class_<ClassOptions>(ops, "ClassOptions")
      .def(nb::init<Optional, int64_t, Array>(), nb::arg().none(), nb::arg(), nb::arg());
  nb::class_<YoloOptions>(ops, "YoloOptions")
      .def(nb::init<Array, Array, Array, Array, Array, Array, bool>());
  ops.def("mse_loss", mse_loss);
  ops.def("l1_loss", l1_loss);
  ops.def("huber_loss", huber_loss);
  ops.def("hinge_loss", hinge_loss);
  ops.def("binary_cross_entropy", binary_cross_entropy);
  ops.def("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits);
  ops.def("cross_entropy", cross_entropy);
  ops.def("categorical_cross_entropy", categorical_cross_entropy);
  ops.def("cosine_loss", cosine_loss);
  ops.def("yolo_loss", yolo_loss);
}

/// Each takes the parameter, its gradient, its buffers and a list of options, all in C++'s order.
void bind_optimisers(nb::module_& ops) {
  using Buffers = std::vector<Optional>;
  ops.def("sgd", [](Array p, const Array& g, const Buffers& b, const Arrays& o, bool nesterov) {
    optim::SgdState state{b.at(0)};
    optim::sgd(p, g, state, {o.at(0), o.at(1), o.at(2), nesterov});
    return Buffers{p, state.momentum_buffer};
  });
  ops.def("adam", [](Array p, const Array& g, const Arrays& b, const Arrays& o, const Array& step,
                     bool is_decoupled) {
    optim::AdamState state{b.at(0), b.at(1)};
    optim::adam(p, g, state, step, {o.at(0), o.at(1), o.at(2), o.at(3), o.at(4), is_decoupled});
    return Buffers{p, state.exp_avg, state.exp_avg_sq};
  });
  ops.def("rmsprop", [](Array p, const Array& g, const Buffers& b, const Arrays& o) {
    optim::RmspropState state{b.at(0).value(), b.at(1), b.at(2)};
    optim::rmsprop(p, g, state, {o.at(0), o.at(1), o.at(2), o.at(3), o.at(4)});
    return Buffers{p, state.square_avg, state.momentum_buffer, state.grad_avg};
  });
  ops.def("clip_grad_norm", [](Arrays gradients, const Array& max_norm) {
    const Array norm = optim::clip_grad_norm(gradients, max_norm);
    return std::pair(gradients, norm);
  });
}

std::filesystem::path path_of(const nb::bytes& path) {
  return std::string(path.c_str(), path.size());
}

/// Views of Python's arrays, which it keeps alive.
struct BorrowedViews {
  explicit BorrowedViews(const std::map<std::string, nb::object>& named) {
    for (const auto& entry : named) {
      arrays.push_back(within(text("\"{}\"", entry.first),
                              [&] { return BorrowedArray::for_reading(entry.second); }));
      views.emplace(entry.first, arrays.back().view());
    }
  }

  std::vector<BorrowedArray> arrays;
  NamedViews views;
};

void bind_checkpoints(nb::module_& module) {
  module.def("save_checkpoint",
             [](const nb::bytes& path, const std::map<std::string, nb::object>& arrays) {
               save_checkpoint(path_of(path), BorrowedViews(arrays).views);
             });
  module.def("load_checkpoint", [](const nb::bytes& path) {
    nb::dict arrays;
    for (const auto& [name, tensor] : load_checkpoint(path_of(path)))
      arrays[nb::cast(name)] = to_numpy(tensor);
    return arrays;
  });
}

void bind_trainable(nb::module_& module) {
  nb::class_<TrainableModel>(module, "TrainableModel")
      .def("__init__",
           [](TrainableModel* self, const nb::bytes& path, const std::string& function) {
             new (self) TrainableModel(path_of(path), function);
           })
      .def("inputs", [](const TrainableModel& model) { return describe(model.inputs()); })
      .def("outputs", [](const TrainableModel& model) { return describe(model.outputs()); })
      .def("weights", [](const TrainableModel& model) { return describe(model.weights()); })
      .def("read_weight", [](const TrainableModel& model,
                             const std::string& name) { return to_numpy(model.read_weight(name)); })
      .def("call", &TrainableModel::operator())
      .def("save", [](const TrainableModel& model, const nb::bytes& path,
                      const std::map<std::string, nb::object>& weights) {
        model.save(path_of(path), BorrowedViews(weights).views);
      });
}

}  // namespace

void bind_training(nb::module_& module) {
  auto ops = nb::cast<nb::module_>(module.attr("ops"));
  bind_gradients(ops);
  bind_training_layers(ops);
  bind_losses(ops);
  bind_optimisers(ops);
  bind_checkpoints(module);
  bind_trainable(module);
}

}  // namespace pippin::python
