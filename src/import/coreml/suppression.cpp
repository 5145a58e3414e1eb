// The model of non-maximum suppression, which follows a detector in a pipeline.

#include "ops/suppression.h"

#include "import/coreml/assembly.h"
#include "ops/ops.h"

namespace pippin::importer::coreml {
namespace {

enum Field : uint8_t {
  kPickTop = 1,
  kIouThreshold = 110,
  kConfidenceThreshold = 111,
  kConfidenceInput = 200,
  kCoordinatesInput = 201,
  kIouThresholdInput = 202,
  kConfidenceThresholdInput = 203,
  kConfidenceOutput = 210,
  kCoordinatesOutput = 211,
};
constexpr uint32_t kPerClass = 1;

/// The model's own, unless an input overrules it. Exporters seldom mark that input as optional, but
/// their own code leaves it out.
Value threshold(Assembly& assembly, const Message& stage, Field own, Field input) {
  const auto given = assembly.features.find(stage.string(input));
  if (given == assembly.features.end()) {
    return scalar(assembly.translation.graph(), DType::f32, stage.real(own));
  }
  const Value value = given->second;
  const auto shape = static_extents(value.shape());
  if (const auto* source = value.as<Input>(); source && shape) {
    assembly.imported.input_traits[source->name].fallback =
        filled(value.dtype(), *shape, stage.real(own));
  }
  return cast(reshape(value, {}), DType::f32);
}

/// Either output may fix or bound the number of boxes.
SizeRange allowed_rows(const ModelProto& model) {
  SizeRange rows;
  for (const Feature& output : model.outputs) {
    const PortTraits& traits = output.traits;
    if (!traits.ranges.empty()) return traits.ranges[0];
    if (!traits.usual_shape.empty() && traits.usual_shape[0] > 0) {
      rows = {traits.usual_shape[0], traits.usual_shape[0]};
    }
  }
  return rows;
}

/// Detectors often leave a batch of one in front.
Value as_matrix(Value x) { return x.rank() == 3 ? squeeze(x, {0}) : x; }

}  // namespace

void add_suppression(Assembly& assembly, const ModelProto& model) {
  const Message& stage = model.suppression.value();
  assembly.translation.in_op("non_maximum_suppression", stage.string(kConfidenceOutput), [&] {
    const Value scores = as_matrix(assembly.feature(stage.string(kConfidenceInput)));
    const Value boxes = as_matrix(assembly.feature(stage.string(kCoordinatesInput)));
    check(scores.rank() == 2 && boxes.rank() == 2,
          "expected confidences [boxes, classes] and coordinates [boxes, 4], but found {} and {}",
          scores.type(), boxes.type());

    const auto [least, most] = allowed_rows(model);
    const Value positions = non_maximum_suppression(
        cast(boxes, DType::f32), cast(scores, DType::f32),
        {.iou_threshold = threshold(assembly, stage, kIouThreshold, kIouThresholdInput),
         .score_threshold =
             threshold(assembly, stage, kConfidenceThreshold, kConfidenceThresholdInput),
         .per_class = stage.message(kPickTop).integer(kPerClass) != 0,
         .count = max(most ? min(scores.dim(0), *most) : scores.dim(0), least)});

    const Value is_box = cast(apply(Fn::less, scalar_like(positions, -1), positions), DType::i64);
    const Dim rows =
        most == least ? least
                      : max(measure_size(reduce(Reduction::sum, is_box, {0}, KeepDims::no)), least);
    for (const auto& [field, source] :
         {std::pair(kConfidenceOutput, scores), {kCoordinatesOutput, boxes}}) {
      const Value chosen = chosen_rows(widen(source), narrow(positions, 0, 0, rows));
      const Feature* output = find_feature(model.outputs, stage.string(field));
      assembly.features[stage.string(field)] =
          cast(chosen, output ? output->dtype.value_or(source.dtype()) : source.dtype());
    }
  });
}

}  // namespace pippin::importer::coreml
