#include "passes/probes.h"

#include "ir/printer.h"
#include "runtime/session.h"
#include "support/graph_copy.h"
#include "support/opencl.h"
#include "support/random_graph.h"

namespace pippin::test {
namespace {

struct Watched {
  std::vector<std::pair<int, Tensor>> seen;  // With the node of the source graph.
  std::vector<std::string> steps;            // But for the probes'.
  Tensors outputs;
};

Watched watch(const Sample& sample, const Device& device, CompileOptions options, bool has_probes) {
  Watched watched;
  const Graph graph = copy_of(sample.graph);
  for (const Value node : graph.nodes()) {
    node.graph().add_origins(node, {std::make_shared<SourceOp>(SourceOp{"op", "name"})});
    if (!has_probes) continue;
    attach_probe(node, [&watched, id = node->id](const Tensor& elements) {
      watched.seen.emplace_back(id, elements);
    });
  }
  const auto model = compile(graph, device, options);
  watched.outputs =
      Session(*model).run(views_of(sample.inputs), [&](const Step& step, const Frame& frame) {
        step.run(frame);
        if (step.kernel != "probe") watched.steps.emplace_back(step.kernel);
      });
  return watched;
}

TEST(Probes, SeeTheirOwnValuesAndChangeNothing) {
  size_t sightings = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Sample sample = random_graph(Menu::exact, seed);
    SCOPED_TRACE(text("seed {}\n{}", seed, to_string(copy_of(sample.graph))));
    const Watched plain = watch(sample, reference_device(), kPassesOff, true);
    const std::map<int, Tensor> expected(plain.seen.begin(), plain.seen.end());
    const GpuSample on_gpus(seed, 151);
    std::vector<const Device*> devices = gpu_devices();
    devices.push_back(&cpu_device());
    for (const Device* device : devices) {
      const Watched with = watch(sample, *device, kPassesOn, true);
      const Watched without = watch(sample, *device, kPassesOn, false);
      ASSERT_EQ(with.steps, without.steps);
      ASSERT_TRUE(agree(with.outputs, without.outputs));
      for (const auto& [id, elements] : with.seen) {
        Tensor widened(expected.at(id).dtype(), elements.shape());  // A GPU may hold it narrow.
        copy_elements(elements, widened);
        ASSERT_TRUE(agree(widened, expected.at(id))) << "in %" << id << " on " << device->name();
      }
      sightings += with.seen.size();
    }
  }
  EXPECT_GT(sightings, 600);
}

}  // namespace
}  // namespace pippin::test
