#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "devices/gpu/retype.h"
#include "ops/fft.h"
#include "ops/ops.h"
#include "ops/ordering.h"
#include "ops/recurrent.h"
#include "support/graph_copy.h"
#include "support/models.h"
#include "support/random_graph.h"

namespace pippin::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// The CPU under the name "fast", without some ops.
struct Fast final : Device {
  std::string_view name() const override { return "fast"; }
  DeviceTraits traits() const override { return {kind, {}, memory_bytes, largest_allocation}; }
  bool supports(Value node) const override {
    return !lacks(node->op.name()) && cpu_device().supports(node);
  }
  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision precision) const override {
    check(!is_faulty, "it is on fire");
    for (const Value node : graph.nodes()) {
      EXPECT_TRUE(node.as<Input>() || node.as<Constant>() || supports(node)) << node->op.name();
    }
    return cpu_device().compile(std::move(graph), precision);
  }

  std::function<bool(std::string_view)> lacks = [](std::string_view) { return false; };
  DeviceTraits::Kind kind = DeviceTraits::Kind::cpu;
  int64_t memory_bytes = 0;
  int64_t largest_allocation = 0;
  bool is_faulty = false;
};

class Planner : public testing::Test {
 protected:
  Planner() {
    targets.devices = {{std::shared_ptr<void>(), &cpu_device()}, {std::shared_ptr<void>(), &fast}};
    targets.rate = [this](const Device& device, Unit unit, bool) {
      if (&device != &fast) return unit == Unit::transfer ? 0 : 1e-9;
      return unit == Unit::call ? call : unit == Unit::transfer ? transfer : 1e-11;
    };
  }

  std::shared_ptr<const Executable> placed(const Graph& graph, CompileOptions options = {}) {
    return std::make_shared<Executable>("", ImportedModel{copy_of(graph)}, targets, options);
  }

  /// A letter for the device of each op, after a check of the results.
  std::string devices_for(const Graph& graph) {
    const auto model = placed(graph);
    const Tensors inputs = random_inputs(graph);
    EXPECT_TRUE(agree(model->run(views_of(inputs)), run_reference(graph, inputs), {1e-3, 1e-3}));
    plan = Model(model).plan();
    std::string letters;
    for (const Placement& row : plan.placement) letters += row.device.substr(0, 1);
    return letters;
  }

  void lack(std::string_view op) {
    fast.lacks = [op](std::string_view name) { return name == op; };
  }

  /// Takes "fast" off the list, as "auto" has it.
  void make_optional(double least_seconds = 0) {
    targets.optional_gpu = {[gpu = targets.devices.back()] { return gpu; }, least_seconds};
    targets.devices.pop_back();
  }

  Fast fast;
  double call = 0;
  double transfer = 0;
  Targets targets;
  Plan plan;
};

/// A chain on [8, 64] with an op for each letter, called "m0", "t1" and so on. On the CPU a matmul
/// takes 66 µs, and its weights 16 kB.
Graph chain(std::string_view ops) {
  Random random(0);
  Graph graph;
  Value x = graph.input("x", {DType::f32, {8, 64}});
  for (size_t i = 0; i < ops.size(); ++i) {
    const std::string type = ops[i] == 'm' ? "linear" : ops[i] == 't' ? "tanh" : "softmax";
    graph.set_origins({std::make_shared<SourceOp>(SourceOp{type, text("{}{}", ops[i], i)})});
    x = ops[i] == 'm'   ? matmul(x, graph.constant(random_tensor(random, DType::f32, {64, 64})))
        : ops[i] == 't' ? apply(Fn::tanh, x)
                        : softmax(x, 1);
  }
  graph.output("y", x);
  return graph;
}

TEST_F(Planner, AModelThatOneDeviceWinsIsOneStage) {
  EXPECT_EQ(devices_for(chain("mtm")), "fff");
  EXPECT_TRUE(placed(chain("mtm"))->program().only_stage());
  EXPECT_THAT(plan.placement[0].reason, HasSubstr("cpu: slower"));
  EXPECT_THAT(plan.placement[0].supported, ElementsAre("cpu", "fast"));
  EXPECT_NEAR(plan.placement[0].cost + plan.placement[1].cost + plan.placement[2].cost, 1, 1e-9);
}

TEST_F(Planner, CallsAndTransfersCanOutweighTheGain) {
  for (double* overhead : {&call, &transfer}) {
    *overhead = 1e-3;
    EXPECT_EQ(devices_for(chain("mtm")), "ccc");
    EXPECT_THAT(plan.placement[0].reason, HasSubstr("not worth the move"));
    *overhead = 0;
  }
}

TEST_F(Planner, OnlyARegionThatPaysForItsMoveMoves) {
  lack("tanh");
  call = 100e-6;
  EXPECT_EQ(devices_for(chain("mtmmtmt")), "ccffccc");
  EXPECT_EQ(plan.placement[1].reason, "fast: no kernel for tanh on f32");
  EXPECT_THAT(plan.placement[1].supported, ElementsAre("cpu"));
}

TEST_F(Planner, ACompositeGoesWhereAllOfItsPartsCan) {
  EXPECT_EQ(devices_for(chain("mts")), "fff");
  lack("exp");
  EXPECT_EQ(devices_for(chain("mts")), "ffc");
}

TEST_F(Planner, ATransformOfAnOpenLengthGoesWhereItHasAKernel) {
  const auto device_for = [&](const Dim& length) {
    Graph graph;
    const Value x = graph.input("x", {DType::f32, {64, length, 2}});
    graph.set_origins({std::make_shared<SourceOp>(SourceOp{"dft", "spectrum"})});
    graph.output("y", graph.add(Fft{Fft::Kind::forward, length}, {x}));
    return targets.devices[partition(graph, targets, Precision::f32).home]->name();
  };
  const Dim open = Dim::symbol("n");
  EXPECT_EQ(device_for(open), "fast");
  lack("fft");
  EXPECT_EQ(device_for(128), "fast");
  EXPECT_EQ(device_for(open), "cpu");
  targets.pins = {{"dft", "fast"}};
  EXPECT_EQ(device_for(open), "fast");
}

TEST_F(Planner, WeightsStayWithinADevicesMemory) {
  fast.memory_bytes = 45'000;
  EXPECT_EQ(devices_for(chain("mtmtmt")), "ffffcc");
  EXPECT_EQ(plan.placement[4].reason, "fast: too little memory");
}

TEST_F(Planner, WeightsStayWithinOneAllocation) {
  fast.memory_bytes = 1 << 20;
  fast.largest_allocation = 40'000;
  EXPECT_EQ(devices_for(chain("mtmtmt")), "ffffcc");
}

TEST_F(Planner, AGpuPaysForWhatItMustDoInOrder) {
  const auto device_of = [&](const Graph& graph) {
    return targets.devices[partition(graph, targets, Precision::f32).home]->name();
  };
  Graph line;
  line.output("y", line.add(CumSum{0}, {line.input("x", {DType::f32, {100'000}})}));
  Graph lines;
  lines.output("y", lines.add(CumSum{0}, {lines.input("x", {DType::f32, {10, 10'000}})}));
  Graph steps;
  steps.output("y", steps.add(Recurrent{}, {steps.input("x", {DType::f32, {100, 1, 1, 32}}),
                                            steps.input("w", {DType::f32, {1, 32, 32}}),
                                            steps.input("h", {DType::f32, {1, 1, 32}})}));
  targets.rate = [&](const Device& device, Unit unit, bool) {
    return &device != &fast ? 1e-9 : unit == Unit::launch ? 1e-5 : 1e-11;
  };
  for (const Graph* graph : {&line, &lines, &steps}) EXPECT_EQ(device_of(*graph), "fast");
  fast.kind = DeviceTraits::Kind::gpu;
  EXPECT_EQ(device_of(line), "cpu");
  EXPECT_EQ(device_of(lines), "fast");
  EXPECT_EQ(device_of(steps), "cpu");
}

TEST_F(Planner, OnlyAnOptionalGpuIsLeftOutWhenItFails) {
  fast.is_faulty = true;
  EXPECT_THAT([&] { placed(chain("mtm")); }, fails_with("it is on fire"));
  make_optional();
  EXPECT_EQ(devices_for(chain("mtm")), "ccc");
  EXPECT_THAT(plan.notes, ElementsAre("fast is left out: it is on fire"));

  targets.devices.push_back(targets.optional_gpu.open());
  targets.reserved = 1;
  targets.pins = {{"t1", "fast"}};
  EXPECT_THAT([&] { placed(chain("mtm")); }, fails_with("it is on fire"));
  fast.is_faulty = false;
  EXPECT_EQ(devices_for(chain("mtm")), "fff");
}

TEST_F(Planner, AnOptionalGpuIsForModelsThatTakeLongEnough) {
  make_optional(10e-6);
  EXPECT_EQ(devices_for(chain("m")), "c");
  EXPECT_THAT(plan.notes, ElementsAre(HasSubstr("too small")));
  EXPECT_EQ(devices_for(chain("mtmtmtmt")), "ffffffff");
}

TEST_F(Planner, TheChildOfAForkDoesWithoutAnOptionalGpu) {
  make_optional();
  const Graph graph = chain("mtm");
  const Model model(placed(graph));
  const Tensors inputs = random_inputs(graph);
  const Tensors expected = executable_of(model).run(views_of(inputs));
  const pid_t child = fork();
  if (child == 0) {
    const bool is_right = agree(executable_of(model).run(views_of(inputs)), expected);
    plan = model.plan();
    _exit(is_right && plan.placement[0].device == "cpu" && plan.notes.size() == 1 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(model.plan().placement[0].device, "fast");
}

/// Stops a probe, saying how many of its products would get tensor cores.
struct Narrowing final : Device {
  std::string_view name() const override { return "narrowing"; }
  DeviceTraits traits() const override { return {DeviceTraits::Kind::gpu, "never measured"}; }
  bool supports(Value) const override { return true; }
  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision) const override {
    const auto is_f16 = [](Value value) { return value.dtype() == DType::f16; };
    const Graph narrowed = gpu::retype(graph, /*narrow=*/true);
    fail("{} narrow products", std::ranges::count_if(narrowed.nodes(), [&](Value node) {
           return (gpu::is_product(node) || gpu::op_of<Attention>(node)) && is_f16(node) &&
                  std::ranges::all_of(node->operands, is_f16);
         }));
  }
};

TEST(Rates, EachLayerOfANarrowProbeIsNarrowOnAGpu) {
  for (const Unit unit : {Unit::matmul, Unit::conv, Unit::attention}) {
    EXPECT_THAT([&] { measured_rate(Narrowing(), unit, true); }, fails_with("9 narrow products"));
  }
}

TEST_F(Planner, TheFirstPinThatMatchesCounts) {
  targets.pins = {{"m2", "fast"}, {"l*n*r", "cpu"}};
  EXPECT_EQ(devices_for(chain("mtmtm")), "cfffc");
  EXPECT_EQ(plan.placement[0].reason, "pinned by \"l*n*r\"");
  targets.reserved = 1;
  EXPECT_EQ(devices_for(chain("mtmtm")), "ccfcc");
}

TEST_F(Planner, APinThatCannotHoldIsAnError) {
  for (const char* pattern : {"m", "inear", "*m", "li*inear"}) {
    targets.pins = {{pattern, "fast"}};
    EXPECT_THAT([&] { placed(chain("mt")); }, fails_with("matches no op"));
  }
  lack("tanh");
  targets.pins = {{"t*", "fast"}};
  EXPECT_THAT([&] { placed(chain("mt")); },
              fails_with("tanh \"t1\": is pinned by \"t*\" to fast: no kernel for tanh"));
}

TEST_F(Planner, NothingIsMeasuredWithoutAChoice) {
  targets.rate = [](const Device&, Unit, bool) -> double { fail("measured"); };
  targets.pins = {{"t1", "fast"}};
  targets.reserved = 1;
  EXPECT_FALSE(placed(chain("mtm"))->program().only_stage());
}

TEST_F(Planner, ADeviceOnItsOwnListsAllThatItLacks) {
  fast.lacks = [](std::string_view name) { return name == "tanh" || name == "matmul"; };
  EXPECT_THAT([&] { compile(chain("mtm"), fast); },
              fails_with("no kernel for matmul on f32, as in linear \"m0\"; no kernel for tanh"));
}

TEST_F(Planner, ALoopsBodyAndTheStagesAroundItAreSplitToo) {
  const Graph graph = parse(R"(
      %x = input(name=x, type=f32[n]); %a = abs(%x); %b = neg(%a); %c = add(%b, %x)
      %loop = while(%c, condition={
        %y = input(name=y, type=f32[a]); %size = dims(dtype=i64, shape=[], values=[a])
        %limit = constant(value=i64[]{5}); %more = less(%size, %limit); output more = %more
      }, body={
        %y = input(name=y, type=f32[b]); %minus = neg(%y)
        %both = concat(%y, %minus, axis=0); output y = %both
      })
      %y = result(%loop, index=0, type=f32[m]); %z = neg(%y); %w = add(%z, %z)
      output w = %w; output a = %a)");
  lack("neg");
  const auto model = placed(graph);
  EXPECT_GT(model->program().rounds()[0].stages.size(), 1);
  EXPECT_TRUE(agree(model->run(views_of({floats({2}, {-1, -3})})),
                    {floats({8}, {4, 12, -4, -12, -4, -12, 4, 12}), floats({2}, {1, 3})}));
}

TEST_F(Planner, RandomGraphsGiveTheSameBitsHoweverTheyAreSplit) {
  int split = 0;
  for (uint64_t seed = 1; seed <= 200; ++seed) {
    SCOPED_TRACE(seed);
    const auto [graph, inputs] = random_graph(Menu::exact, seed);
    fast.lacks = [&](std::string_view name) { return (name[0] + name.size() + seed) % 3 == 0; };
    const auto model = placed(graph, seed % 2 == 0 ? kPassesOn : kPassesOff);
    const Tensors expected = run_reference(graph, inputs);
    Random random(seed);
    ASSERT_TRUE(agree(run_scattered(*model, inputs, random), expected));
    ASSERT_TRUE(agree(run_aliased(*model, inputs, random), expected));
    split += model->program().only_stage() == nullptr;
  }
  EXPECT_GT(split, 100);
}

}  // namespace
}  // namespace pippin::test
