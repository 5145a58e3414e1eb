#include "pippin/model.h"

#include "api/fetch.h"
#include "api/options.h"
#include "base/spare_blocks.h"
#include "runtime/arguments.h"
#include "runtime/session.h"

namespace pippin {
namespace {

Model load_with(const std::string& name, const Options& options, const auto& import) {
  const Settings settings(options);
  return within(name, [&] {
    return Model(std::make_shared<Executable>(name, with_fetched(import(), options.fetch),
                                              settings.targets, settings.compile));
  });
}

}  // namespace

Model::Model(std::shared_ptr<const Executable> executable) : executable_(std::move(executable)) {}

const std::vector<TensorSpec>& Model::inputs() const { return executable_->inputs; }
const std::vector<TensorSpec>& Model::outputs() const { return executable_->outputs; }
const std::vector<TensorSpec>& Model::states() const { return executable_->states; }
const Metadata& Model::metadata() const { return executable_->metadata; }
const std::optional<Classes>& Model::classes() const { return executable_->classes; }

State Model::new_state() const {
  State state;
  for (const TensorSpec& spec : states()) {
    Extents shape;
    for (const Dimension& axis : spec.shape) shape.push_back(axis.size);
    const Tensor& zeros = state[spec.name] = Tensor(spec.dtype, shape);
    std::fill_n(zeros.data<std::byte>(), zeros.byte_count(), std::byte{});
  }
  return state;
}

std::vector<Tensor> Model::run(const NamedViews& inputs) const {
  State none;
  return run(inputs, none);
}

void Model::run(const NamedViews& inputs, const NamedViews& outputs) const {
  State none;
  run(inputs, outputs, none);
}

std::vector<Tensor> Model::run(const NamedViews& inputs, State& state) const {
  return executable_->run(executable_->arguments(inputs, state));
}

void Model::run(const NamedViews& inputs, const NamedViews& outputs, State& state) const {
  const Executable& model = *executable_;
  const std::vector<TensorView> from = model.arguments(inputs, state);
  auto to = within(model.name, [&] { return in_order(outputs, model.outputs, "output"); });
  to.insert(to.end(), from.end() - std::ssize(model.states), from.end());
  model.run(from, to);
}

void Model::release_memory() const {
  executable_->drop_idle_sessions();
  release_spare_memory();
}

struct Context::Workspace {
  explicit Workspace(const Model& model)
      : model(model), session(executable_of(model)), state(model.new_state()) {}

  /// Fills `all` with `views` and then the states. It allocates only to grow.
  std::span<const TensorView> with_states(std::span<const TensorView> views,
                                          std::vector<TensorView>& all) const {
    all.assign(views.begin(), views.end());
    for (const TensorSpec& spec : model.states()) {
      const auto found = state.find(spec.name);
      check(found != state.end(), "state \"{}\" is missing", spec.name);
      all.push_back(found->second);
    }
    return all;
  }

  Model model;
  Session session;
  State state;
  std::vector<TensorView> inputs;
  std::vector<TensorView> outputs;
};

Context::Context(const Model& model) : workspace_(std::make_unique<Workspace>(model)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<Extents> Context::output_shapes(std::span<const TensorView> inputs) const {
  std::vector<TensorView> all;
  return executable_of(workspace_->model).output_shapes(workspace_->with_states(inputs, all));
}

void Context::run(std::span<const TensorView> inputs, std::span<const TensorView> outputs) {
  Workspace& own = *workspace_;
  own.session.run(own.with_states(inputs, own.inputs), own.with_states(outputs, own.outputs));
}

State& Context::state() { return workspace_->state; }

Model load(const std::filesystem::path& path, const Options& options) {
  return load_with(path.string(), options, [&] { return import_model(path, options.function); });
}

Model load(std::span<const std::byte> onnx, const Options& options) {
  return load_with("", options, [&] {
    check(options.function.empty(), "only a Core ML package has functions to choose from");
    const Tensor borrowed(DType::u8, {std::ssize(onnx)}, onnx.data(), nullptr);
    return import_model(options.borrow_weights ? Storage::hold(borrowed) : Storage::copy(onnx));
  });
}

}  // namespace pippin
