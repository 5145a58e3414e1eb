#pragma once

// Folders of inputs, as one set of files for each run.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace pippin {

struct InputSet {
  /// What its files are called, less the extension unless that is all that tells two sets apart.
  std::string name;
  std::vector<std::string> arguments;  ///< For `read_inputs`.
};

struct InputSets {
  std::vector<std::filesystem::path> folders;
  /// In the order of their names. Without a folder there is one, which has no name.
  std::vector<InputSet> sets;
  std::vector<std::string> notes;  ///< What was left out.
};

/// Takes the arguments of `read_inputs`, in which a FILE may also be a folder. Several folders are
/// paired by their files' names, and any other file is in every set.
InputSets find_input_sets(std::span<const std::string> arguments);

}  // namespace pippin
