#include "pippin/checkpoint.h"

#include "formats/safetensors.h"

namespace pippin {

void save_checkpoint(const std::filesystem::path& path, const NamedViews& tensors) {
  within(path.string(), [&] { write_safetensors(path, tensors); });
}

std::map<std::string, Tensor> load_checkpoint(const std::filesystem::path& path) {
  return within(path.string(), [&] {
    const auto file = Storage::map(path);
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, tensor] : read_safetensors({file, file->chars()}))
      tensors.emplace(name, Tensor::copy_of(tensor));
    return tensors;
  });
}

}  // namespace pippin
