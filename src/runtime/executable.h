#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "import/import.h"
#include "pippin/model.h"
#include "runtime/deployment.h"

namespace pippin {

class Session;
class Variants;

/// A model that has been through the passes and its devices: what a `Model` shares.
class Executable {
 public:
  /// `name` starts every error of a run, and may be empty.
  Executable(std::string name, ImportedModel model, Targets allowed, CompileOptions options);
  /// On one device, which is borrowed: only a plan needs it afterwards.
  Executable(std::string name, ImportedModel model, const Device& device, CompileOptions options);
  ~Executable();

  std::string name;
  Precision precision;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<TensorSpec> states;
  std::map<std::string, PortTraits> input_traits;
  std::map<std::string, PortTraits> output_traits;
  Metadata metadata;
  std::optional<Classes> classes;
  /// Every op of the source model that made a node, in order.
  Origins source_ops;
  /// Set if its inputs decide its graph. Then these do the running, and it has no program itself.
  std::unique_ptr<const Variants> variants;

  /// The child of a fork may have others than its parent, which the first call then compiles.
  const Targets& targets() const { return deployment().targets(); }
  const Program& program() const { return deployment().program(); }

  /// The views that a run takes: the inputs in order, with the model's own values for optional ones
  /// that are left out, and then the states.
  std::vector<TensorView> arguments(NamedViews named, const State& state) const;
  /// Checks what can be checked before a run, and returns the sizes that the inputs give.
  Bindings checked_sizes(std::span<const TensorView> input_views) const;
  /// Throws if one depends on the inputs' elements.
  std::vector<Extents> output_shapes(std::span<const TensorView> input_views) const;

  /// Runs in a session that no other thread is using, and keeps it for a later call.
  void run(std::span<const TensorView> input_views, std::span<const TensorView> output_views) const;
  std::vector<Tensor> run(std::span<const TensorView> input_views) const;
  /// See `Session::run_with_some`.
  std::vector<Tensor> run_with_some(std::span<const TensorView> input_views,
                                    const NamedViews& given) const;

  /// Frees the sessions that no run is using.
  void drop_idle_sessions() const;

 private:
  template <class Body>
  void with_session(const Body& body) const;

  const Deployment& deployment() const;

  std::unique_ptr<const Deployment> deployment_;
  // Owned. There are only as many as have run at once. No lock guards them, since in the child of a
  // fork its holder may not exist.
  mutable std::array<std::atomic<Session*>, 64> idle_sessions_{};
};

}  // namespace pippin
