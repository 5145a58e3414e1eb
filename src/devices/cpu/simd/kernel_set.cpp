#include "devices/cpu/kernel_set.h"

#include "devices/cpu/simd/blocks.h"
#include "devices/cpu/simd/dot.h"
#include "devices/cpu/simd/expand.h"
#include "devices/cpu/simd/fft.h"
#include "devices/cpu/simd/matvec.h"
#include "devices/cpu/simd/moments.h"
#include "devices/cpu/simd/resample.h"
#include "devices/cpu/simd/sparse.h"
#include "devices/cpu/simd/transpose.h"
#include "devices/cpu/simd/vector.h"
#include "devices/cpu/simd/window.h"
#include "devices/cpu/simd/winograd.h"

#define PIPPIN_QUOTE(name) #name
#define PIPPIN_NAME_OF(name) PIPPIN_QUOTE(name)

namespace pippin::cpu::PIPPIN_ISA {

extern constinit const KernelSet kKernels = {
    .name = PIPPIN_NAME_OF(PIPPIN_ISA),
    .lanes = kLanes,
    .apply = apply_loop,
    .cast = cast_loop,
    .mark = mark_loop,
    .select = select_loop,
    .reduce = reduce_loop,
    .chain = chain,
    .transpose = transpose,
    .every_other = every_other,
    .dot = dot_kernel,
    .word_dot = word_dot_kernel,
    .to_words = words_loop,
    .requantize = requantize,
    .slide = slide_kernel,
    .planar = planar,
    .expand = expand,
    .expanding_dot = expanding_dot,
    .blocks = block_leaves,
    .sparse_dot = sparse_dot_kernel,
    .matvec = matvec,
    .softmax = softmax,
    .moments = moments,
    .resample = resample,
    .fft = &kFftLeaves,
    .winograd_spread = winograd_spread,
    .winograd_collect = winograd_collect,
};

}  // namespace pippin::cpu::PIPPIN_ISA
