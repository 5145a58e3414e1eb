#include "import/coreml/model.h"

#include "import/limits.h"

namespace pippin::importer::coreml {
namespace {

/// A model's kind is the one field that it has from here up. ONNX has no field so high.
constexpr uint32_t kFirstKind = 200;
constexpr uint32_t kLastKind = 3000;
enum Kind : uint16_t { kPipeline = 202, kProgram = 502, kSuppression = 610 };

[[noreturn]] void fail_other_kind(uint32_t kind) {
  constexpr std::string_view kOnlyPrograms = "and only ML Programs are supported";
  switch (kind) {
    case 303:
    case 403:
    case 500:
      throw Error(
          text("this is a Core ML NeuralNetwork, the older format, {}", kOnlyPrograms),
          "convert the source model with coremltools.convert(..., convert_to=\"mlprogram\")");
    default: break;
  }
  const std::map<uint32_t, std::string_view> names = {
      {300, "linear model"},
      {301, "support vector machine"},
      {302, "tree ensemble"},
      {400, "linear model"},
      {401, "support vector machine"},
      {402, "tree ensemble"},
      {404, "nearest-neighbours classifier"},
      {555, "custom model"},
      {556, "linked model"},
  };
  const auto name = names.find(kind);
  throw Error(text("this is a Core ML {}, {}",
                   name == names.end() ? text("model of kind {}", kind) : std::string(name->second),
                   kOnlyPrograms),
              "coremltools.convert makes an ML Program of a PyTorch or TensorFlow model");
}

std::vector<Feature> read_features(const Message& description, uint32_t field) {
  std::vector<Feature> features;
  for (const Message& feature : description.messages(field)) {
    check_limit(features.size() + 1, kMaxPorts, "inputs or outputs");
    features.emplace_back(feature);
  }
  return features;
}

/// A multifunction model describes each function apart.
void read_ports(const Message& description, std::string_view function, ModelProto& model) {
  enum : uint8_t { kInput = 1, kOutput = 10, kFunctions = 20 };
  enum : uint8_t { kFunctionName = 1, kFunctionInput = 2, kFunctionOutput = 3 };
  model.inputs = read_features(description, kInput);
  model.outputs = read_features(description, kOutput);
  for (const Message& candidate : description.messages(kFunctions)) {
    if (candidate.string(kFunctionName) != function) continue;
    model.inputs = read_features(candidate, kFunctionInput);
    model.outputs = read_features(candidate, kFunctionOutput);
  }
}

Metadata read_metadata(const Message& message) {
  enum : uint8_t { kUserDefined = 100, kKey = 1, kValue = 2 };
  Metadata metadata;
  for (const Message& entry : message.messages(kUserDefined)) {
    metadata[std::string(entry.string(kKey))] = entry.string(kValue);
  }
  uint32_t field = 0;
  for (const char* key : {"description", "version", "author", "license"}) {
    if (const std::string_view value = message.string(++field); !value.empty()) {
      metadata[key] = value;
    }
  }
  return metadata;
}

ModelProto read_nested(const Message& message, std::string_view function, size_t depth) {
  enum : uint8_t { kDescription = 2, kDefaultFunctionName = 21, kMetadata = 100 };
  enum : uint8_t { kInnerPipeline = 1, kModels = 1 };
  check_limit(depth, kMaxNesting, "levels of nested pipelines");
  if (!is_model(message)) fail_damaged("it is cut off, or holds no Core ML model");
  const uint32_t kind = message.has(kProgram) ? uint32_t{kProgram} : message.highest_field();
  if (kind > kPipeline && kind != kProgram && kind != kSuppression) fail_other_kind(kind);
  check(kind == kProgram || function.empty(),
        "the function \"{}\" was asked for, but only an ML Program has functions", function);

  const Message description = message.message(kDescription);
  if (function.empty()) function = description.string(kDefaultFunctionName);
  if (function.empty()) function = "main";
  ModelProto model{.metadata = read_metadata(description.message(kMetadata))};
  read_ports(description, function, model);

  Message body = message.message(kind);
  if (kind == kProgram) {
    model.function = read_function(body, function);
  } else if (kind == kSuppression) {
    model.suppression = body;
  } else {
    if (kind != kPipeline) body = body.message(kInnerPipeline);  // A classifier or a regressor.
    for (const Message& stage : body.messages(kModels)) {
      model.stages.push_back(within(text("stage {} of the pipeline", model.stages.size()),
                                    [&] { return read_nested(stage, {}, depth + 1); }));
    }
  }
  return model;
}

}  // namespace

bool is_model(const Message& message) {
  const uint32_t kind = message.highest_field();
  return kind >= kFirstKind && kind <= kLastKind;
}

ModelProto read_model(const Message& message, std::string_view function) {
  return read_nested(message, function, 0);
}

}  // namespace pippin::importer::coreml
