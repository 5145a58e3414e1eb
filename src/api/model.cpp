#include "pippin/model.h"

#include "api/options.h"
#include "runtime/arguments.h"
#include "runtime/session.h"

namespace pippin {
namespace {

Model load_with(const std::string& name, const Options& options, const auto& import) {
  const Settings settings(options);
  return within(name, [&] {
    return Model(std::make_shared<Executable>(name, import(), *settings.device, settings.compile));
  });
}

}  // namespace

Model::Model(std::shared_ptr<const Executable> executable) : executable_(std::move(executable)) {}

const std::vector<TensorSpec>& Model::inputs() const { return executable_->inputs; }
const std::vector<TensorSpec>& Model::outputs() const { return executable_->outputs; }
const Metadata& Model::metadata() const { return executable_->metadata; }
const std::optional<Classes>& Model::classes() const { return executable_->classes; }

std::vector<Tensor> Model::run(const NamedViews& inputs) const {
  const Executable& model = *executable_;
  return model.run(within(model.name, [&] { return in_order(inputs, model.inputs, "input"); }));
}

void Model::run(const NamedViews& inputs, const NamedViews& outputs) const {
  const Executable& model = *executable_;
  const auto [from, to] = within(model.name, [&] {
    return std::pair{in_order(inputs, model.inputs, "input"),
                     in_order(outputs, model.outputs, "output")};
  });
  model.run(from, to);
}

Context::Context(const Model& model)
    : model_(model), session_(std::make_unique<Session>(executable_of(model))) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<Extents> Context::output_shapes(std::span<const TensorView> inputs) const {
  return executable_of(model_).output_shapes(inputs);
}

void Context::run(std::span<const TensorView> inputs, std::span<const TensorView> outputs) {
  session_->run(inputs, outputs);
}

Model load(const std::filesystem::path& path, const Options& options) {
  return load_with(path.string(), options, [&] { return import_model(path, options.function); });
}

Model load(std::span<const std::byte> onnx, const Options& options) {
  return load_with("", options, [&] {
    check(options.function.empty(), "only a Core ML package has functions to choose from");
    return import_model(Storage::copy(onnx));
  });
}

std::string_view version() { return PIPPIN_VERSION; }

}  // namespace pippin
