#pragma once

#include <filesystem>

namespace pippin {

/// Makes a folder that only this user can enter, and its parents. Returns whether there is such a
/// folder now: one that is someone else's, or open to others, is left as it is.
bool make_private_folder(const std::filesystem::path& path);

}  // namespace pippin
