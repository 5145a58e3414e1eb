#pragma once

#include <span>

#include "import/import.h"

namespace pippin {

/// The model with further outputs, as `Options::fetch` asks for them.
ImportedModel with_fetched(ImportedModel model, std::span<const std::string> wanted);

}  // namespace pippin
