#include "import/source_model.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/output_file.h"
#include "base/output_folder.h"
#include "formats/bytes.h"
#include "import/coreml/model.h"
#include "import/coreml/package.h"
#include "import/limits.h"
#include "import/onnx/tensor.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;
using importer::Message;
using importer::ModelFile;

[[noreturn]] void refuse_source() {
  throw Error("it would overwrite a part of the source model", "save the copy under another name");
}

/// Copies parts of files, and counts the patches that it meets.
class Patcher {
 public:
  explicit Patcher(const Patches& patches) : patches_(patches) {}

  /// Hands `bytes`, which lie in `file`, to `write` piece by piece.
  void copy(const Storage& file, std::string_view bytes, const auto& write) {
    const auto offset = [&] { return bytes.data() - file.chars().data(); };
    for (auto patch = patches_.lower_bound({file.identity(), offset()});
         patch != patches_.end() && patch->first.file == file.identity(); ++patch) {
      const int64_t before = patch->first.offset - offset();
      const std::string_view elements = chars_of(patch->second);
      if (before >= std::ssize(bytes)) break;
      check(before >= 0 && before + elements.size() <= bytes.size(),
            "a trained weight shares some of its bytes with another");
      write(bytes.substr(0, before));
      write(elements);
      bytes.remove_prefix(before + elements.size());
      applied_.insert(patch->first);
    }
    write(bytes);
  }

  void check_all_are_applied() const {
    check(applied_.size() == patches_.size(), "the source model has changed since it was loaded");
  }

 private:
  const Patches& patches_;
  std::set<FilePlace> applied_;
};

/// The messages of ONNX that lead to tensors.
enum class Proto : uint8_t { model, function, graph, node, attribute, sparse, tensor };

struct Link {
  Proto from;
  uint32_t field;
  Proto to;
};

constexpr uint32_t kGraphField = 7;
constexpr uint32_t kInitializerField = 5;
constexpr auto kLinks = [] {
  using enum Proto;
  return std::to_array<Link>({{model, kGraphField, graph},
                              {model, 25, function},
                              {function, 7, node},
                              {function, 11, attribute},
                              {graph, 1, node},
                              {graph, kInitializerField, tensor},
                              {graph, 15, sparse},
                              {node, 5, attribute},
                              {attribute, 5, tensor},
                              {attribute, 6, graph},
                              {attribute, 10, tensor},
                              {attribute, 11, graph},
                              {attribute, 22, sparse},
                              {attribute, 23, sparse},
                              {sparse, 1, tensor},
                              {sparse, 2, tensor}});
}();

/// Copies an ONNX model field by field, and turns external data into raw data.
class OnnxCopier {
 public:
  OnnxCopier(ModelFile model, Patcher& patcher) : model_(std::move(model)), patcher_(patcher) {}

  std::string copy_of(std::string_view message, Proto kind, size_t depth = 0) {
    enum : uint8_t { kRawData = 9, kExternalData = 13, kDataLocation = 14, kExternal = 1 };
    importer::check_limit(depth / 4, importer::kMaxNesting, "levels of graphs");
    // This also checks the message's fields, on which protozero would throw its own exceptions.
    const bool is_external = Message(message).has(kDataLocation) && kind == Proto::tensor &&
                             Message(message).integer(kDataLocation) == kExternal;
    std::string result;
    protozero::pbf_reader reader(message.data(), message.size());
    for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
      const uint32_t field = reader.tag();
      const auto* link = std::ranges::find_if(
          kLinks, [&](const Link& each) { return each.from == kind && each.field == field; });
      if (link != kLinks.end() &&
          reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
        const protozero::data_view inner = reader.get_view();
        add_field(result, field, copy_of({inner.data(), inner.size()}, link->to, depth + 1));
        continue;
      }
      reader.skip();
      if (is_external && (field == kExternalData || field == kDataLocation)) continue;
      append(result, *model_.storage, {start, reader.data().data()});
    }
    if (is_external) {
      const Literal data = importer::onnx::TensorProto(Message(message)).read(model_);
      std::string raw;
      append(raw, *data.storage, chars_of(Tensor(data.view, nullptr)));
      add_field(result, kRawData, raw);
    }
    return result;
  }

  bool has_read(const Storage& file) const { return files_.contains(inode_of(file)); }

 private:
  /// The rest of an identity changes with the file's links and permissions.
  static std::pair<int64_t, int64_t> inode_of(const Storage& file) {
    return {file.identity()[0], file.identity()[1]};
  }

  void append(std::string& message, const Storage& file, std::string_view bytes) {
    files_.insert(inode_of(file));
    patcher_.copy(file, bytes, [&](std::string_view piece) { message += piece; });
  }

  static void add_field(std::string& message, uint32_t field, const std::string& bytes) {
    check(message.size() + bytes.size() < INT32_MAX,
          "the copy would be one file of more than 2 GB, which ONNX does not allow");
    protozero::pbf_writer(message).add_bytes(field, bytes);
  }

  ModelFile model_;
  Patcher& patcher_;
  std::set<std::pair<int64_t, int64_t>> files_;
};

bool lies_within(const fs::path& path, const fs::path& folder) {
  std::error_code ignored;
  for (fs::path at = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
       at.has_relative_path(); at = at.parent_path()) {
    if (fs::equivalent(at, folder, ignored)) return true;
  }
  return false;
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace

std::optional<FilePlace> FilePlace::of(const Literal& literal) {
  const Storage& storage = *literal.storage;
  const bool is_file = storage.identity()[2] == std::ssize(storage.bytes());
  if (!is_file || !literal.view.is_dense() || literal.view.element_count() == 0) return {};
  return FilePlace{storage.identity(),
                   static_cast<const std::byte*>(literal.view.data) - storage.bytes().data()};
}

SourceModel::SourceModel(const fs::path& path)
    : folder_(is_folder(path) ? fs::absolute(path) : fs::path()),
      model_(folder_.empty() ? ModelFile::open(path.parent_path(), path)
                             : importer::coreml::open_package(path)) {
  if (folder_.empty()) {
    if (importer::coreml::is_model(model_.message))
      throw Error("a Core ML model can be trained only as a package", "give its .mlpackage");
    for (const Message& message : model_.message.message(kGraphField).messages(kInitializerField)) {
      const importer::onnx::TensorProto tensor(message);
      if (!tensor.type.supported) continue;
      if (const auto place = FilePlace::of(tensor.read(model_)))
        initializers_.emplace(*place, tensor.name);
    }
    return;
  }
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder_, error), end; !error && entry != end;
       entry.increment(error)) {
    if (is_folder(entry->path())) continue;
    // Read as weights are, so that no link can bring a file from elsewhere into the copy.
    package_files_.emplace(entry->path().lexically_relative(folder_),
                           model_.weights.read(entry->path().string(), 0, 0).storage);
  }
  check(!error, "cannot be listed: {}", error.message());
}

std::string SourceModel::name_of(Value constant, const FilePlace& place) const {
  if (const auto found = initializers_.find(place); found != initializers_.end())
    return found->second;
  const Origins& origins = constant->origins;
  const bool is_named =
      !origins.empty() && (origins[0]->type == "const" || origins[0]->type == "Constant");
  return is_named ? origins[0]->name : "";
}

void SourceModel::save_copy(const fs::path& path, const Patches& patches) const {
  folder_.empty() ? save_onnx(path, patches) : save_package(path, patches);
}

void SourceModel::save_package(const fs::path& path, const Patches& patches) const {
  if (lies_within(path, folder_) || lies_within(folder_, path)) refuse_source();
  std::error_code ignored;
  const bool is_package = fs::exists(path / "Manifest.json", ignored) && is_folder(path / "Data");
  if (fs::exists(path, ignored) && !is_package && !(is_folder(path) && fs::is_empty(path, ignored)))
    throw Error("it exists, and is not a Core ML package", "save the copy under another name");

  OutputFolder folder(path);
  Patcher patcher(patches);
  for (const auto& [name, storage] : package_files_) {
    OutputFile file(folder.place_for(name));
    patcher.copy(*storage, storage->chars(), [&](std::string_view piece) { file.write(piece); });
    file.commit();
  }
  patcher.check_all_are_applied();
  folder.commit();
}

void SourceModel::save_onnx(const fs::path& path, const Patches& patches) const {
  Patcher patcher(patches);
  OnnxCopier copier(model_, patcher);
  const std::string copy = copier.copy_of(model_.storage->chars(), Proto::model);
  patcher.check_all_are_applied();
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored) && copier.has_read(*Storage::map(path))) refuse_source();

  OutputFile file(path);
  file.write(copy);
  file.commit();
}

}  // namespace pippin
