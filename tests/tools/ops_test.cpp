// That `pippin ops test` notices each way in which a device can be wrong.

#include "support/models.h"
#include "support/opencl.h"
#include "tools/ops/survey.h"

namespace pippin::test {
namespace {

using Status = CaseOutcome::Status;
using Fault = std::function<void(const Frame&)>;

/// The reference device, with a last step that does damage.
class FaultyDevice final : public Device {
 public:
  explicit FaultyDevice(Fault fault) : fault_(std::move(fault)) {}

  std::string_view name() const override { return "faulty"; }
  bool supports(Value node) const override { return reference_device().supports(node); }
  std::unique_ptr<const CompiledGraph> compile(Graph graph, Precision precision) const override {
    return std::make_unique<Compiled>(reference_device().compile(std::move(graph), precision),
                                      fault_);
  }

 private:
  struct Compiled final : CompiledGraph {
    Compiled(std::unique_ptr<const CompiledGraph> sound, Fault fault)
        : sound(std::move(sound)), fault(std::move(fault)) {}

    const Graph& graph() const override { return sound->graph(); }
    const std::vector<KernelInfo>& kernels() const override { return sound->kernels(); }
    Schedule bind(const Call& call) const override {
      Schedule schedule = sound->bind(call);
      schedule.steps.push_back({"fault", fault});
      return schedule;
    }

    std::unique_ptr<const CompiledGraph> sound;
    Fault fault;
  };

  Fault fault_;
};

CaseOutcome test_on(const Device& device, const OpCase& op_case) {
  return run_case(op_case, device, {.mode = OpsMode::test, .seed = 1});
}

float* result_of(const Frame& frame) { return static_cast<float*>(frame.outputs[0].data); }

TEST(OpsTest, FailsADeviceThatIsWrongOrWritesAstray) {
  const OpCase tanh{"TANH", "type=f32,ne_a=[50,2,1,1],v=0"};
  EXPECT_EQ(test_on(FaultyDevice([](const Frame&) {}), tanh).status, Status::passed);
  const std::vector<std::pair<Fault, std::string>> faults = {
      {[](const Frame& frame) { result_of(frame)[57] += 1e-4F; }, "element [0, 0, 1, 7] is"},
      {[](const Frame& frame) { result_of(frame)[0] = NAN; }, "is nan"},
      {[](const Frame& frame) { result_of(frame)[0] = INFINITY; }, "is inf"},
      {[](const Frame& frame) { result_of(frame)[100] = 0; }, "written, 400 from its start"},
      {[](const Frame& frame) { result_of(frame)[-1] = 0; }, "written, -4 from its start"},
      {[](const Frame& frame) { static_cast<float*>(frame.inputs[0].data)[3] = 1000; },
       "outside the result"},
      {[](const Frame&) { fail("the device is on fire"); }, "on fire"},
  };
  for (const auto& [fault, words] : faults) {
    const CaseOutcome outcome = test_on(FaultyDevice(fault), tanh);
    EXPECT_EQ(outcome.status, Status::failed) << words;
    EXPECT_THAT(outcome.remark, testing::HasSubstr(words));
  }
}

TEST(OpsTest, NoticesOneWrongCode) {
  const FaultyDevice device(
      [](const Frame& frame) { static_cast<uint8_t*>(frame.outputs[0].data)[9] ^= 1; });
  const OpCase quantise{"SET_ROWS", "type=q8_0,type_idx=i32,ne=[256,4,1,1],nr23=[1,1],r=4,v=0"};
  EXPECT_THAT(test_on(device, quantise).remark, testing::HasSubstr("element [0, 0, 0, 7] is"));
}

TEST(OpsTest, CallsACaseUnsupportedIfTheDeviceLacksAKernel) {
  struct Idle final : Device {
    std::string_view name() const override { return "idle"; }
    bool supports(Value) const override { return false; }
    std::unique_ptr<const CompiledGraph> compile(Graph, Precision) const override { return {}; }
  };
  EXPECT_EQ(test_on(Idle(), {"TANH", "type=f32,ne_a=[5,1,1,1],v=0"}).status, Status::unsupported);
}

TEST(OpsTest, PassesOnGpus) {
  PIPPIN_NEEDS_OPENCL();
  int passed = 0;
  for (const OpCase& op_case : built_in_cases()) {
    const GpuSample sample(op_case.line, 41);
    for (const Device* device : gpu_devices()) {
      const CaseOutcome outcome = test_on(*device, op_case);
      EXPECT_THAT(outcome.status, testing::AnyOf(Status::passed, Status::unsupported))
          << op_case.op << ' ' << op_case.parameters << ": " << outcome.remark;
      passed += outcome.works() ? 1 : 0;
    }
  }
  EXPECT_GE(passed, 3);
}

}  // namespace
}  // namespace pippin::test
