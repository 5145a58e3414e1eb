#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/output_file.h"

namespace pippin {
namespace {

using Json = nlohmann::json;

/// The format's own limit.
constexpr uint64_t kLargestHeader = 100'000'000;

/// In the order of `DType`.
constexpr std::array<std::string_view, 13> kTypeNames = {
    "BOOL", "I8", "U8", "I16", "U16", "I32", "U32", "I64", "U64", "F16", "BF16", "F32", "F64"};

DType dtype_of(const Json& entry) {
  const auto field = entry.find("dtype");
  check(field != entry.end() && field->is_string(), "is damaged: \"dtype\" is not a string");
  const auto& name = field->get_ref<const std::string&>();
  const auto* found = std::find(kTypeNames.begin(), kTypeNames.end(), name);
  check(found != kTypeNames.end(), "has the element type {}, which is not supported", name);
  return static_cast<DType>(found - kTypeNames.begin());
}

Extents sizes_of(const Json& entry, const char* key) {
  const auto is_size = [](const Json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  const auto field = entry.find(key);
  check(field != entry.end() && field->is_array() &&
            std::all_of(field->begin(), field->end(), is_size),
        "is damaged: \"{}\" is not a list of sizes", key);
  Extents sizes;
  for (const Json& value : *field) sizes.push_back(value.get<int64_t>());
  return sizes;
}

}  // namespace

bool is_safetensors(std::string_view file) {
  return file.size() > sizeof(uint64_t) && file[sizeof(uint64_t)] == '{' &&
         load_unaligned<uint64_t>(file.data()) <= std::max<uint64_t>(kLargestHeader, file.size());
}

std::vector<NamedTensor> read_safetensors(const StoredBytes& file) {
  check(is_safetensors(file.chars), "is not a safetensors file");
  FieldReader fields(file.chars);
  const auto size = fields.read<uint64_t>();
  check(size <= kLargestHeader, "has a header of more than {} bytes, which is the limit",
        kLargestHeader);
  const Json header = Json::parse(fields.take(size), nullptr, /*allow_exceptions=*/false);
  check(header.is_object(), "is damaged: its header is not valid JSON");

  // Unaligned tensors are copied, so ones that shared their bytes could take any amount of memory.
  int64_t unclaimed = std::ssize(fields.rest());
  const auto read_tensor = [&](const Json& entry) {
    const Extents offsets = sizes_of(entry, "data_offsets");
    check(offsets.size() == 2 && offsets[0] <= offsets[1], "is damaged: its offsets are {}",
          offsets);
    const std::string_view data =
        FieldReader(fields.rest(), offsets[0]).take(offsets[1] - offsets[0]);
    unclaimed -= std::ssize(data);
    check(unclaimed >= 0, "is damaged: it overlaps another tensor");
    return tensor_in({file.storage, data}, dtype_of(entry), sizes_of(entry, "shape"));
  };

  std::vector<NamedTensor> tensors;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    const std::string where = text("tensor \"{}\"", item.key());
    tensors.push_back({item.key(), within(where, [&] { return read_tensor(item.value()); })});
  }
  return tensors;
}

void write_safetensors(const std::filesystem::path& path,
                       const std::map<std::string, TensorView>& tensors) {
  // The format allows no gaps, so the widest elements go first, which leaves all of them aligned.
  std::vector<std::pair<std::string, TensorView>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& entry) { return size_of(entry.second.dtype); });
  Json header = Json::object();
  int64_t end = 0;
  for (const auto& [name, view] : ordered) {
    check(name != "__metadata__", "a tensor cannot be called \"{}\"", name);
    check(view.memory == Memory::host, "the tensor \"{}\" is in a GPU's memory", name);
    const int64_t begin = std::exchange(end, end + view.element_count() * size_of(view.dtype));
    header[name] = {{"dtype", kTypeNames[static_cast<size_t>(view.dtype)]},
                    {"shape", std::vector(view.shape.begin(), view.shape.end())},
                    {"data_offsets", {begin, end}}};
  }
  std::string json = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  check(Json::parse(json) == header, "a tensor's name is not UTF-8");
  json.append(-json.size() % sizeof(uint64_t), ' ');

  OutputFile file(path);
  file.write(packed(uint64_t{json.size()}) + json);
  for (const auto& entry : ordered) file.write(chars_of(Tensor::copy_of(entry.second)));
  file.commit();
}

}  // namespace pippin
