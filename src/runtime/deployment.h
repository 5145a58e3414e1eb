#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <optional>

#include "runtime/program.h"

namespace pippin {

/// A graph, compiled for its targets. Their optional GPU is never the cause of an error: the graph
/// is compiled again without it if that fails, and on first use in the child of a fork.
class Deployment {
 public:
  Deployment(Graph source, Targets targets, CompileOptions options);
  ~Deployment();

  /// As they are in this process.
  const Targets& targets() const { return current().targets; }
  const Program& program() const { return current().program; }

 private:
  struct Compiled {
    Compiled(const Graph& source, Targets chosen, CompileOptions options)
        : targets(std::move(chosen)), program(source, targets, options) {}

    Targets targets;
    Program program;
  };

  /// What a child needs in order to do without the GPU.
  struct Legacy {
    pid_t parent;
    Graph source;
    Targets targets;
    CompileOptions options;
  };

  static std::unique_ptr<const Compiled> with_gpu(const Graph& source, Targets& targets,
                                                  CompileOptions options);
  const Compiled& current() const;

  std::unique_ptr<const Compiled> loaded_;
  std::optional<Legacy> legacy_;                             // Only if the optional GPU has work.
  mutable std::atomic<const Compiled*> in_child_ = nullptr;  // Owned.
};

}  // namespace pippin
