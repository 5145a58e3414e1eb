#pragma once

#include "import/activations.h"

namespace pippin::ggml {

/// C's `round`, which takes ties away from zero.
inline Value round_away(Value x) {
  const Value whole = apply(Fn::trunc, x);
  const Value is_tie = apply(Fn::equal, importer::abs(x - whole), scalar_like(x, 0.5));
  return select(is_tie, whole + importer::sign(x), apply(Fn::round, x));
}

}  // namespace pippin::ggml
