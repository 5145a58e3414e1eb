#pragma once

#include <string_view>

#include "pippin/sparse.h"

namespace pippin {

/// Brings a sparse matrix into the running trace. Its errors begin with the name of the `layer`.
Array sparse_constant(std::string_view layer, const nn::SparseMatrix& matrix);

}  // namespace pippin
