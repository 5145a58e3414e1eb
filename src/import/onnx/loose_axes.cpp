#include "import/onnx/loose_axes.h"

#include <algorithm>

#include "import/deferred.h"

namespace pippin::importer::onnx {
namespace {

class LooseAxes final : public DeferredModel {
 public:
  LooseAxes(ModelFile file, Initializers initializers)
      : file_(std::move(file)), initializers_(std::move(initializers)) {
    ModelSummary summary = summarize(file_);  // It maps the weight files, which may not stay.
    inputs = std::move(summary.inputs);
    outputs = std::move(summary.outputs);
    question = "which of its inputs' axes agree in size";
  }

  std::string key_of(std::span<const TensorView> views) const override {
    std::string key;
    for_each_dissenter(views, [&](size_t input, size_t axis, int64_t group) {
      key += text("{} {} {};", input, axis, group);
    });
    return key;
  }

  ImportedModel import_for(std::span<const TensorView> views) const override {
    AxisNames names;
    for_each_dissenter(views, [&](size_t input, size_t axis, int64_t group) {
      const TensorSpec& spec = inputs[input];
      names[{spec.name, axis}] = text("{}#{}", spec.shape[axis].name, group + 1);
    });
    ModelFile file = file_;
    return import_graph(file, {initializers_, names});
  }

 private:
  /// Visits each axis whose size is not the first that its name was given, with that size's place
  /// among the name's sizes. The graph that results checks the inputs.
  template <class Visitor>
  void for_each_dissenter(std::span<const TensorView> views, const Visitor& visit) const {
    std::map<std::string_view, std::vector<int64_t>> sizes_by_name;
    for (size_t i = 0; i < std::min(views.size(), inputs.size()); ++i) {
      if (views[i].rank() != inputs[i].shape.size()) continue;
      for (size_t axis = 0; axis < views[i].rank(); ++axis) {
        if (inputs[i].shape[axis].size >= 0) continue;
        std::vector<int64_t>& sizes = sizes_by_name[inputs[i].shape[axis].name];
        const int64_t group = std::ranges::find(sizes, views[i].shape[axis]) - sizes.begin();
        if (group == std::ssize(sizes)) sizes.push_back(views[i].shape[axis]);
        if (group > 0) visit(i, axis, group);
      }
    }
  }

  ModelFile file_;
  Initializers initializers_;
};

}  // namespace

ImportedModel import_with_loose_axes(ModelFile file, Initializers initializers) {
  ImportedModel model;
  model.deferred = std::make_shared<LooseAxes>(std::move(file), std::move(initializers));
  return model;
}

}  // namespace pippin::importer::onnx
