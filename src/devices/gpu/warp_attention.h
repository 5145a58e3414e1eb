#pragma once

// Attention in f16 or bf16 on tensor cores. It has the general kernel's places and words.

#include <string>
#include <vector>

#include "devices/gpu/space.h"
#include "ops/attention.h"

namespace pippin::gpu {

/// How many queries a group takes.
inline constexpr int64_t kQueriesOfWarps = 128;

/// Whether its types and the sizes of its heads allow it.
bool suits_warps(Value attention);
/// Whether its layouts do too.
bool suits_warps(const ScriptWriter& writer, const std::vector<Place>& places, const Space& batch);

Entry add_warp_attention(Value attention, const std::string& fields, Unit& unit);

/// `mean`, or zero where the op asks for that, in a kernel that has the row's `total`.
std::string unless_cleared(const Attention& op, const std::string& mean);

}  // namespace pippin::gpu
