#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "import/import.h"
#include "pippin/model.h"
#include "runtime/device.h"

namespace pippin {

class Session;

struct CompileOptions {
  Precision precision = Precision::automatic;
  /// Off, the device gets the graph as it was imported. Tests compare the two.
  bool optimise = true;
};

/// A model that has been through the passes and a device: what a `Model` shares.
class Executable {
 public:
  /// `name` starts every error of a run, and may be empty.
  Executable(std::string name, ImportedModel model, const Device& device, CompileOptions options);
  ~Executable();

  std::string name;
  std::string device;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  Metadata metadata;
  std::optional<Classes> classes;
  /// Every op of the source model that made a node, in order.
  Origins source_ops;
  std::unique_ptr<const CompiledGraph> compiled;

  std::vector<Extents> output_shapes(std::span<const TensorView> input_views) const;
  /// Runs in a session that no other thread is using, and keeps it for a later call.
  void run(std::span<const TensorView> input_views, std::span<const TensorView> output_views) const;
  std::vector<Tensor> run(std::span<const TensorView> input_views) const;

 private:
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Session>> idle_sessions_;
};

}  // namespace pippin
