#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pippin/export.h"
#include "pippin/signature.h"
#include "pippin/tensor.h"

namespace pippin {

enum class Precision : uint8_t {
  automatic,  ///< Never narrower than the model declares, and wider where that is as fast.
  f32,        ///< f16 and bf16 values are computed in f32.
  declared,   ///< Each of the model's ops rounds its result to the type that it declares.
  bf16,       ///< The operands of matmuls and convs may be rounded to bf16, for speed.
};

/// Reads "auto", "f32", "declared" or "bf16".
PIPPIN_API Precision parse_precision(std::string_view name);

/// Sends to a device the source ops whose name or type matches a pattern, in which `*` stands for
/// any text.
struct Pin {
  std::string pattern;
  std::string device;
};

/// What is left unset comes from PIPPIN_DEVICES, PIPPIN_PRECISION and PIPPIN_THREADS, if set.
struct Options {
  /// "auto"; a list to choose among by cost, such as "cuda,cpu"; one name, which runs everything or
  /// fails; or one of Core ML's compute units, such as "CPU_ONLY".
  std::string devices{};
  std::optional<Precision> precision{};
  /// 0 means one for each physical core that this process may use.
  int threads = 0;
  /// Which function of a multifunction package. Empty means its default.
  std::string function{};
  /// These overrule the planner. The first that matches an op counts.
  std::vector<Pin> pins{};
  /// The most bytes that a run on the CPU may take for activations and scratch. 0 means no limit.
  int64_t memory_limit = 0;
  /// Use the caller's weights where they lie, rather than copies in a faster layout.
  bool borrow_weights = false;
  /// Tensors within the model that become further outputs, after its own. Each is the name of a
  /// tensor or of the op that makes it, or a pattern in which `*` stands for any text.
  std::vector<std::string> fetch{};
};

/// Where one op of the source model runs, and why.
struct Placement {
  std::string op;
  std::string name;
  std::string device;  ///< Empty for an op that is not run, such as a constant.
  std::vector<std::string> supported;
  double cost = 0;  ///< Its estimated share of a run.
  std::string kernel;
  std::string reason;
};

struct Plan {
  std::vector<Placement> placement;  ///< In source order.
  double seconds = 0;                ///< The estimate for one run, at typical sizes.
  std::vector<std::string> notes;
};

using NamedViews = std::map<std::string, TensorView>;

/// What a stateful model keeps from one run to the next, such as a KV cache, by name.
using State = std::map<std::string, Tensor>;

class Executable;

/// A compiled model. It is immutable and cheap to copy, and many threads may run it at once.
class PIPPIN_API Model {
 public:
  explicit Model(std::shared_ptr<const Executable> executable);

  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;
  const std::vector<TensorSpec>& states() const;
  const Metadata& metadata() const;
  /// Set if the model is a classifier.
  const std::optional<Classes>& classes() const;
  /// The first call on a machine measures the devices' rates, which takes a moment.
  Plan plan() const;

  /// Returns new tensors, in the order of `outputs()`. Optional inputs may be left out.
  std::vector<Tensor> run(const NamedViews& inputs) const;
  /// Writes into the caller's buffers, as `Context::run` does.
  void run(const NamedViews& inputs, const NamedViews& outputs) const;

  /// All zeros. It is empty for a model without states, and serves just as well.
  State new_state() const;
  /// These two update the state in place. A run that fails may leave it partly updated.
  std::vector<Tensor> run(const NamedViews& inputs, State& state) const;
  void run(const NamedViews& inputs, const NamedViews& outputs, State& state) const;

  /// Frees the working memory that no run is using. Later runs allocate it again.
  void release_memory() const;

 private:
  friend const Executable& executable_of(const Model& model) { return *model.executable_; }

  std::shared_ptr<const Executable> executable_;
};

/// One thread's working memory and state for one model. Views go in the order of the model's
/// `inputs()` and `outputs()`.
class PIPPIN_API Context {
 public:
  explicit Context(const Model& model);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// The shapes that `run` expects of the outputs, for these inputs. Throws if one depends on their
  /// elements.
  std::vector<Extents> output_shapes(std::span<const TensorView> inputs) const;

  /// Runs on the caller's buffers. On the CPU, a run with the shapes and strides of a recent one
  /// allocates nothing, unless the model branches, loops, has sizes that depend on elements, or
  /// needs the reference kernel or a second device. An output may overlap an input, which gives
  /// that input up: the results are those that separate buffers would hold.
  void run(std::span<const TensorView> inputs, std::span<const TensorView> outputs);

  /// It starts as zeros, and each run updates it.
  State& state();

 private:
  struct Workspace;

  std::unique_ptr<Workspace> workspace_;
};

/// Loads and compiles a Core ML package or an ONNX file. Its weights are mapped rather than read,
/// so the files must not be changed in place while the model lives.
PIPPIN_API Model load(const std::filesystem::path& path, const Options& options = {});

/// Loads a serialised ONNX model without external data. The bytes are copied.
PIPPIN_API Model load(std::span<const std::byte> onnx, const Options& options = {});

/// The instruction set of the CPU kernels: "portable", "avx2", "avx512" or "neon". PIPPIN_ISA caps
/// it.
PIPPIN_API std::string_view isa();

PIPPIN_API std::string_view version();

}  // namespace pippin
