// What an imported graph promises, beyond the results that the Python tests compare.

#include "import/import.h"

#include <gtest/gtest.h>

#include <protozero/pbf_writer.hpp>

#include "ir/verifier.h"
#include "ops/ops.h"

namespace pippin {
namespace {

struct Field {
  uint32_t number;
  std::variant<int, std::string> value;
};

std::string message(std::initializer_list<Field> fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto& [number, value] : fields) {
    if (const int* integer = std::get_if<int>(&value)) {
      writer.add_int32(number, *integer);
    } else {
      writer.add_string(number, std::get<std::string>(value));
    }
  }
  return bytes;
}

/// y = Softplus(x + w), in f16, for x of shape [rows, 2]. The numbers are onnx.proto's fields.
std::shared_ptr<const Storage> narrow_model() {
  constexpr int kFloat16 = 10;
  const std::string shape = message({{1, message({{2, "rows"}})}, {1, message({{1, 2}})}});
  const std::string type = message({{1, message({{1, kFloat16}, {2, shape}})}});
  const std::string graph = message({
      {1, message({{1, "x"}, {1, "w"}, {2, "sum"}, {3, "shift"}, {4, "Add"}})},
      {1, message({{1, "sum"}, {2, "y"}, {4, "Softplus"}})},
      {5, message({{1, 2}, {2, kFloat16}, {8, "w"}, {9, "abcd"}})},
      {11, message({{1, "x"}, {2, type}})},
      {12, message({{1, "y"}})},
  });
  const std::string model = message({{1, 10}, {7, graph}, {8, message({{2, 17}})}});
  return Storage::copy(std::as_bytes(std::span(model)));
}

class Import : public testing::Test {
 protected:
  std::shared_ptr<const Storage> file = narrow_model();
  Graph graph = import_model(file).graph;
};

TEST_F(Import, KeepsTheDeclaredTypesAtTheEnds) {
  verify(graph);
  EXPECT_EQ(to_string(graph.inputs().at(0).type()), "f16[rows, 2]");
  EXPECT_EQ(to_string(graph.outputs().at(0).value.type()), "f16[rows, 2]");
}

TEST_F(Import, MarksTheResultOfEachNarrowOpOnce) {
  std::vector<std::string> marked;
  for (const Value node : graph.nodes()) {
    if (node.as<Mark>()) marked.push_back(describe(node->origins));
  }
  EXPECT_EQ(marked, (std::vector<std::string>{"Add \"shift\"", "Softplus \"y\""}));
}

TEST_F(Import, GivesEveryComputedNodeItsSourceOp) {
  for (const Value node : graph.nodes()) {
    EXPECT_TRUE(node->operands.empty() || node->origins.size() == 1) << node->op.name();
  }
}

TEST_F(Import, LeavesWeightsNarrowAndInTheirFile) {
  const auto* weights = graph.nodes().at(1).as<Constant>();
  ASSERT_NE(weights, nullptr);
  EXPECT_EQ(weights->value.view.dtype, DType::f16);
  EXPECT_EQ(weights->value.storage, file);
  EXPECT_EQ(weights->value.view.data, file->chars().data() + file->chars().find("abcd"));
}

}  // namespace
}  // namespace pippin
