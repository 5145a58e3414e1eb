#include "ops/ops.h"

#include "base/fork.h"
#include "ops/append.h"
#include "ops/attention_gradient.h"
#include "ops/blocks.h"
#include "ops/channel_norm.h"
#include "ops/control.h"
#include "ops/delta_rule.h"
#include "ops/dequantize.h"
#include "ops/diagonals.h"
#include "ops/experts.h"
#include "ops/fft.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/integer_products.h"
#include "ops/moments.h"
#include "ops/ordering.h"
#include "ops/overwrite.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/recurrent_gradient.h"
#include "ops/reinterpret.h"
#include "ops/resample.h"
#include "ops/suppression.h"
#include "ops/to_peaks.h"
#include "ops/weight_gradient.h"

namespace pippin {

std::span<const Op> all_ops() {
  return once([] {
    std::vector<Op> ops = {
        Input{},       Constant{},     Dims{},        Iota{},
        Select{},      Cast{},         Mark{},        Reshape{},
        Transpose{},   Broadcast{},    Slice{},       Windows{},
        Concat{},      Gather{},       Reduce{},      MatMul{},
        Conv{},        Pool{},         Softmax{},     RmsNorm{},
        LayerNorm{},   Attention{},    Rope{},        FlatIndex{},
        Scatter{},     ArgSort{},      CumSum{},      Suppress{},
        FreshKey{},    Uniform{},      Recurrent{},   Dequantize{},
        Extract{},     Overwrite{},    Measure{},     If{},
        While{},       Result{},       Fft{},         Moments{},
        Resample{},    Append{},       Reinterpret{}, IntegerMatMul{},
        IntegerConv{}, StopGradient{}, ToPeaks{},     WeightGradient{},
        Blocks{},      ExpertMatMul{}, DeltaRule{},   AttentionGradient{},
        ChannelNorm{}, ChannelSums{},  Diagonals{},   RecurrentGradient{},
    };
    for (size_t fn = 0; fn < kFns.size(); ++fn) ops.emplace_back(Apply{static_cast<Fn>(fn)});
    return ops;
  });
}

}  // namespace pippin
