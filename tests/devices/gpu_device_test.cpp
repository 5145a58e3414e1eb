// The host's side of a GPU, on OpenCL behind a driver that counts, fails, records and has a
// library.

#include <sys/wait.h>

#include <filesystem>
#include <thread>

#include "devices/gpu/gpu_device.h"
#include "devices/opencl/opencl_driver.h"
#include "ops/ops.h"
#include "runtime/session.h"
#include "support/gpu_cases.h"
#include "support/opencl.h"
#include "support/setting.h"

namespace pippin::test {
namespace {

struct Counts {
  int builds = 0;
  int live_allocations = 0;
  int64_t uploaded_bytes = 0;
  int recordings = 0;
  int replays = 0;
  std::vector<std::string> calls;
};

class SpyQueue final : public gpu::Queue {
 public:
  SpyQueue(std::unique_ptr<gpu::Queue> inner, Counts& counts)
      : inner_(std::move(inner)), counts_(counts) {}

  void upload(const void* from, gpu::Pointer to, int64_t bytes) override {
    counts_.uploaded_bytes += bytes;
    inner_->upload(from, to, bytes);
  }
  void download(gpu::Pointer from, void* to, int64_t bytes) override {
    inner_->download(from, to, bytes);
  }
  void launch(const gpu::Launch& launch) override {
    issue([this, copy = launch,
           words = std::vector(launch.words.begin(), launch.words.end())]() mutable {
      copy.words = words;
      inner_->launch(copy);
    });
  }
  void finish() override { inner_->finish(); }

  std::unique_ptr<gpu::Recording> record(const std::function<void()>& body) override {
    auto tape = std::make_unique<Tape>(counts_);
    ++counts_.recordings;
    tape_ = tape.get();
    body();
    tape_ = nullptr;
    return tape;
  }

  void issue(std::function<void()> work) {
    tape_ ? tape_->work.push_back(std::move(work)) : work();
  }

 private:
  struct Tape final : gpu::Recording {
    explicit Tape(Counts& counts) : counts(counts) {}
    void replay() override {
      ++counts.replays;
      for (const auto& item : work) item();
    }
    Counts& counts;
    std::vector<std::function<void()>> work;
  };

  std::unique_ptr<gpu::Queue> inner_;
  Counts& counts_;
  Tape* tape_ = nullptr;
};

/// Does a library's work on the reference device.
class HostRoutine final : public gpu::Routine {
 public:
  using Function = std::function<Value(const std::vector<Value>&)>;

  HostRoutine(std::vector<gpu::Operand> tensors, size_t result, Function function)
      : tensors_(std::move(tensors)), result_(result), function_(std::move(function)) {}

  int64_t scratch_bytes() const override { return 100; }
  void run(gpu::Queue& queue, std::span<const gpu::Pointer> pointers, gpu::Pointer) const override {
    static_cast<SpyQueue&>(queue).issue(
        [this, &queue, at = std::vector(pointers.begin(), pointers.end())] { compute(queue, at); });
  }

 private:
  void compute(gpu::Queue& queue, const std::vector<gpu::Pointer>& at) const {
    Graph graph;
    std::vector<Value> operands;
    Tensors memory;
    std::vector<TensorView> views;
    for (const auto& [dtype, shape, strides, alignment] : tensors_) {
      const size_t n = memory.size();
      EXPECT_EQ(at[n].offset % alignment, 0);
      const Tensor& bytes = memory.emplace_back(dtype, Extents{reach(shape, strides).end});
      queue.download(at[n], bytes.data(), bytes.byte_count());
      views.emplace_back(bytes.data(), dtype, shape, strides);
      operands.push_back(widen(graph.input(text("x{}", n), {dtype, shape_of(shape)})));
    }
    queue.finish();
    graph.output("y", function_(operands));
    copy_elements(compile(graph, reference_device(), kPassesOff)->run(views)[0], views[result_]);
    queue.upload(memory[result_].data(), at[result_], memory[result_].byte_count());
    queue.finish();
  }

  std::vector<gpu::Operand> tensors_;
  size_t result_;
  Function function_;
};

class Spy final : public gpu::Driver {
 public:
  const gpu::Description& description() const override { return traits; }
  gpu::Allocation allocate(int64_t bytes) const override {
    const gpu::Allocation memory = inner->allocate(bytes);
    ++counts.live_allocations;
    return {memory.get(), [this, memory](void*) { --counts.live_allocations; }};
  }
  std::string build(const gpu::Source& source) const override {
    ++counts.builds;
    return inner->build({source.name, source.text + suffix});
  }
  std::unique_ptr<const gpu::Module> load(const std::string& binary) const override {
    return inner->load(binary);
  }
  std::unique_ptr<gpu::Queue> make_queue() const override {
    return std::make_unique<SpyQueue>(inner->make_queue(), counts);
  }

  std::unique_ptr<const gpu::Routine> plan(const gpu::MatMulProblem& p) const override {
    std::vector tensors{p.a, p.b, p.result};
    if (p.bias) tensors.push_back(*p.bias);
    return accept(text("matmul {}{}{}", p.result.dtype, p.result.shape, p.bias ? " + bias" : ""),
                  tensors, 2, [](const auto& x) {
                    return x.size() == 4 ? matmul(x[0], x[1]) + x[3] : matmul(x[0], x[1]);
                  });
  }
  std::unique_ptr<const gpu::Routine> plan(const gpu::ConvProblem& p) const override {
    const Conv op{{p.strides, p.dilations, shape_of(p.before), shape_of(p.after)}, p.groups};
    return accept(text("conv {}", p.result.dtype), {p.input, p.weights, p.result}, 2,
                  [op](const auto& x) { return conv(x[0], x[1], op); });
  }
  std::unique_ptr<const gpu::Routine> plan(const gpu::AttentionProblem& p) const override {
    if (p.bias) return nullptr;
    return accept(
        text("attention {}", p.result.dtype), {p.q, p.k, p.v, p.result}, 3,
        [scale = p.scale](const auto& x) { return attention(x[0], x[1], x[2], {}, scale); });
  }

  std::shared_ptr<const gpu::Driver> inner = opencl_driver();
  gpu::Description traits = [] {
    gpu::Description description = opencl_driver()->description();
    description.caches_builds = description.has_libraries = description.prefers_narrow = true;
    return description;
  }();
  bool uses_library = false;
  std::string suffix;  // For each source.
  mutable Counts counts;

 private:
  std::unique_ptr<const gpu::Routine> accept(std::string call, std::vector<gpu::Operand> tensors,
                                             size_t result, HostRoutine::Function function) const {
    if (!uses_library) return nullptr;
    counts.calls.push_back(std::move(call));
    return std::make_unique<HostRoutine>(std::move(tensors), result, std::move(function));
  }
};

class GpuDevice : public testing::Test {
 protected:
  void SetUp() override {
    PIPPIN_NEEDS_OPENCL();
    spy = std::make_shared<Spy>();
  }

  auto on_spy(const Graph& graph, Precision precision = Precision::declared) const {
    return compile(graph, *noting_device(spy), {precision});
  }

  /// Two kernels, of which the first looks up rows of a weight.
  static Graph lookup() {
    Graph graph;
    Random random(1);
    const Value table = graph.constant(random_tensor(random, f32, {1000, 64}));
    const Value indices = graph.input("i", {i64, {Dim::symbol("n")}});
    graph.set_origins({std::make_shared<SourceOp>(SourceOp{"gather", "lookup"})});
    graph.output("y", -gather(table, indices, 0));
    return graph;
  }
  static Tensors rows(int64_t count, int64_t index = 7) {
    return {integers({count}, std::vector(count, index))};
  }
  static void expect_rows(const Executable& model, const Tensors& indices) {
    EXPECT_TRUE(agree(model.run(views_of(indices)), run(lookup(), indices)));
  }

  std::shared_ptr<Spy> spy;
};

TEST_F(GpuDevice, KeepsItsWeightsKernelsAndOneArenaThroughNewShapes) {
  auto model = on_spy(lookup());
  const Counts loaded = spy->counts;
  EXPECT_EQ(loaded.uploaded_bytes, 1000 * 64 * 4);
  for (int64_t count = 0; count < 70; ++count) expect_rows(*model, rows(count));
  EXPECT_LT(spy->counts.uploaded_bytes, loaded.uploaded_bytes + 70 * 70 * 8);
  EXPECT_EQ(spy->counts.live_allocations, 2);
  model = on_spy(lookup());
  EXPECT_EQ(spy->counts.builds, loaded.builds);
  model.reset();
  EXPECT_EQ(spy->counts.live_allocations, 0);
}

// What a GPU's own OpenCL gets. PoCL is otherwise left to its own cache.
TEST_F(GpuDevice, KeepsBinariesOnDiskForTheNextProcess) {
  const std::string folder = testing::TempDir() + text("pippin-binaries-{}", getpid());
  const Setting cache("PIPPIN_CACHE_DIR", folder.c_str());
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  opencl::cl().clGetPlatformIDs(1, &platform, nullptr);
  opencl::cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  for (const int builds : {2, 0}) {
    spy = std::make_shared<Spy>();
    spy->traits.caches_builds = false;
    spy->inner = opencl::make_driver(device, spy->traits, "-w");
    expect_rows(*on_spy(lookup()), rows(3));
    EXPECT_EQ(spy->counts.builds, builds);
  }
  std::filesystem::remove_all(folder);
}

TEST_F(GpuDevice, ReplaysARunUntilTheArenaMoves) {
  const auto model = on_spy(lookup());
  for (int64_t index = 0; index < 4; ++index) expect_rows(*model, rows(5, index));
  EXPECT_EQ(spy->counts.recordings, 1);
  EXPECT_EQ(spy->counts.replays, 3);
  expect_rows(*model, rows(5000));
  for (int64_t index = 0; index < 3; ++index) expect_rows(*model, rows(5, index));
  EXPECT_EQ(spy->counts.recordings, 2);
}

TEST_F(GpuDevice, FinishesEachStepThatIsTimed) {
  const auto model = on_spy(lookup());
  std::vector<std::string> steps;
  const Tensors indices = rows(3);
  const Tensors results =
      Session(*model).run(views_of(indices), [&](const Step& step, const Frame& frame) {
        steps.emplace_back(step.kernel);
        step.run(frame);
      });
  EXPECT_THAT(steps, testing::ElementsAre("upload", "gather", "elementwise", "download"));
  EXPECT_TRUE(agree(results, run(lookup(), indices)));
}

TEST_F(GpuDevice, NamesTheSourceOpOfAnIndexOutOfRangeAndGoesOn) {
  const auto model = on_spy(lookup());
  for (const int64_t index : {int64_t{1000}, int64_t{-1001}, INT64_MAX, INT64_MIN}) {
    EXPECT_THAT([&] { model->run(views_of(rows(2, index))); },
                fails_with(text("gather \"lookup\": the index {} is out of range", index)));
    expect_rows(*model, rows(2, -1000));
  }
}

TEST_F(GpuDevice, GoesOnAfterRunningOutOfMemory) {
  spy->traits.largest_allocation = 1 << 20;
  const auto model = on_spy(lookup());
  EXPECT_THAT([&] { model->run(views_of(rows(5000))); }, fails_with("out of memory"));
  expect_rows(*model, rows(3));
  EXPECT_THAT([] { opencl_driver()->allocate(int64_t{1} << 50); },
              fails_with("could not allocate"));
}

TEST_F(GpuDevice, GoesOnAfterAKernelFailsToBuild) {
  spy->suffix = "\n#error a broken compiler\n";
  EXPECT_THAT([&] { on_spy(lookup()); }, fails_with("a broken compiler"));
  spy->suffix.clear();
  expect_rows(*on_spy(lookup()), rows(3));
}

TEST_F(GpuDevice, RunsOneModelFromManyThreads) {
  const auto model = compile(lookup(), opencl_device());
  std::vector<std::jthread> threads;
  for (int64_t t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (int64_t turn = 0; turn < 20; ++turn)
        expect_rows(*model, rows(1 + turn % 3 + t, turn + t));
    });
  }
}

TEST_F(GpuDevice, GivesAForkedChildAnError) {
  auto model = compile(lookup(), opencl_device());
  expect_rows(*model, rows(3));
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    const auto refuses = testing::Matches(fails_with("after a fork"));
    const bool is_right = refuses([&] { model->run(views_of(rows(3))); }) &&
                          refuses([] { compile(lookup(), opencl_device()); });
    model.reset();
    _exit(is_right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  expect_rows(*model, rows(3));
}

TEST_F(GpuDevice, StoresDeclaredValuesNarrowUnderAutoAndHandsThemToALibrary) {
  for (const GpuCase& one : gpu_cases()) {
    if (!one.name.starts_with("layers_in_")) continue;
    SCOPED_TRACE(one.name);
    const Tensors& inputs = one.calls[0];
    const Tensors wide = run(one.graph, inputs, reference_device(), {Precision::f32});
    const auto model = on_spy(one.graph, Precision::automatic);
    for (const bool uses_library : {false, true}) {
      spy->uses_library = uses_library;
      spy->counts.calls.clear();
      const Tensors results = Session(*model).run(views_of(inputs));
      EXPECT_TRUE(agree(results, wide, one.tolerance));
      EXPECT_FALSE(agree(results, wide, {1e-5}));
    }
    const DType type = inputs[0].dtype();
    EXPECT_THAT(
        spy->counts.calls,
        testing::ElementsAre(text("matmul {}[1, 48, 48] + bias", type), text("attention {}", type),
                             text("matmul {}[1, 48, 16] + bias", type), text("conv {}", type)));
    for (const Precision precision : {Precision::f32, Precision::declared}) {
      const auto exact = on_spy(one.graph, precision);
      for (const KernelInfo& kernel : exact->program().only_stage()->compiled->kernels()) {
        for (const Value node : kernel.nodes) EXPECT_FALSE(is_narrow(node.dtype())) << kernel.name;
      }
    }
  }
}

TEST_F(GpuDevice, RunsAnEpilogueAfterALibrarysProduct) {
  spy->uses_library = true;
  const Graph graph = parse(
      "%a = input(name=a, type=f32[2, 3, 5]); %b = input(name=b, type=f32[2, 5, 4]);"
      "%c = input(name=c, type=f32[4]); %p = matmul(%a, %b); %y = add(%p, %c); output y = %y");
  const Tensors inputs = random_inputs(graph);
  EXPECT_TRUE(agree(on_spy(graph)->run(views_of(inputs)), run_reference(graph, inputs), {1e-6}));
  EXPECT_THAT(spy->counts.calls, testing::ElementsAre("matmul f32[2, 3, 4]"));
}

}  // namespace
}  // namespace pippin::test
