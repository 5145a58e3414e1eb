#pragma once

// NumPy's files: .npy holds one array, and .npz is a zip of them. NumPy has no name for bf16, and
// saves ml_dtypes' arrays of it as two raw bytes, "V2". Pippin reads and writes it so too.
//
// Errors leave naming the file to the caller.

#include <filesystem>
#include <span>
#include <vector>

#include "formats/bytes.h"

namespace pippin {

bool is_npy(std::string_view file);

/// Takes any version, either byte order and either axis order.
Tensor read_npy(const StoredBytes& file);
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

/// If it has an array called `only`, the others are not looked at.
std::vector<NamedTensor> read_npz_for(const StoredBytes& file, std::string_view only);
inline std::vector<NamedTensor> read_npz(const StoredBytes& file) { return read_npz_for(file, {}); }
void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

}  // namespace pippin
