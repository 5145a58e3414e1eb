#pragma once

#include "import/files.h"

namespace pippin::importer::coreml {

/// Finds the root model of an `.mlpackage` through its manifest, and opens it. Throws, saying what
/// the folder is instead, if it is no package.
ModelFile open_package(const std::filesystem::path& folder);

}  // namespace pippin::importer::coreml
