// Convolution and pooling of traced arrays.

#include "api/promotion.h"
#include "import/layers.h"
#include "ops/conv_transpose.h"
#include "ops/indexing.h"
#include "ops/ops.h"
#include "pippin/nn.h"

namespace pippin::nn {
namespace {

using importer::Padding;

Extents each(std::string_view name, const PerAxis& given, int axes) {
  if (given.size() == 1) return PerAxis(axes, given[0]);
  check(std::ssize(given) == axes, "expected one {} for all axes or for each of {}, but found {}",
        name, axes, given.size());
  return given;
}

Sliding sliding_of(int axes, const PerAxis& stride, const PerAxis& dilation,
                   const PerAxis& padding) {
  const Shape margins = shape_of(each("padding", padding, axes));
  return {each("stride", stride, axes), each("dilation", dilation, axes), margins, margins};
}

/// Records `layer` on the first operand, which is given a batch meanwhile if it has none.
Array slide(std::string_view name, int axes, const std::vector<Array>& operands, DType dtype,
            const std::function<Value(Value)>& layer) {
  return record(text("{}{}d", name, axes), operands, [&] {
    const Value x = value_as(operands[0], dtype);
    check(x.rank() == axes + 1 || x.rank() == axes + 2, "expected an input of {} or {} axes",
          axes + 1, axes + 2);
    return rounded(x.rank() == axes + 2 ? layer(x) : squeeze(layer(unsqueeze(x, {0})), {0}), dtype);
  });
}

/// The sizes of a weight decide how a layer is built, so they become conditions of the trace.
Value fixed_weight(const Array& weight, DType dtype, int axes) {
  check(weight.rank() == axes + 2, "expected a weight of {} axes", axes + 2);
  Shape shape;
  for (const Array& size : weight.shape()) shape.emplace_back(static_cast<int64_t>(size));
  return reshape(value_as(weight, dtype), shape);
}

Array conv(int axes, const Array& x, const Array& weight, const std::optional<Array>& bias,
           const ConvOptions& options) {
  const std::vector<Array> operands = present({x, weight, bias});
  const DType dtype = floating(promoted(operands));
  return slide("conv", axes, operands, dtype, [&](Value v) {
    const Value w = fixed_weight(weight, dtype, axes);
    Sliding given = sliding_of(axes, options.stride, options.dilation, options.padding);
    if (!options.padding_after.empty())
      given.after = shape_of(each("padding", options.padding_after, axes));
    check(!options.same || given.strides == each("stride", {1}, axes),
          "the padding \"same\" needs a stride of 1, not {}", given.strides);
    const Padding padding = options.same ? Padding::same_upper : Padding::given;
    const Sliding sliding = importer::padded(given, padding, v, importer::spatial_sizes(w));
    const Value y = pippin::conv(v, w, {sliding, options.groups});
    return bias ? y + importer::per_channel(value_as(*bias, dtype), y) : y;
  });
}

Array conv_transpose(int axes, const Array& x, const Array& weight,
                     const std::optional<Array>& bias, const ConvTransposeOptions& options) {
  const std::vector<Array> operands = present({x, weight, bias});
  const DType dtype = floating(promoted(operands));
  return slide("conv_transpose", axes, operands, dtype, [&](Value v) {
    const Value w = fixed_weight(weight, dtype, axes);
    const Sliding sliding = sliding_of(axes, options.stride, options.dilation, options.padding);
    const Shape sizes =
        importer::transposed_sizes(v, importer::spatial_sizes(w), sliding,
                                   each("output_padding", options.output_padding, axes));
    return pippin::conv_transpose(v, w, bias ? value_as(*bias, dtype) : Value{},
                                  {sliding, options.groups}, sizes);
  });
}

Pool pool_of(Pool::Kind kind, Value x, const PoolOptions& options, const PerAxis& dilation = {1}) {
  const int axes = x.rank() - 2;
  const PerAxis& stride = options.stride.empty() ? options.kernel_size : options.stride;
  Pool op{kind, each("kernel_size", options.kernel_size, axes),
          sliding_of(axes, stride, dilation, options.padding)};
  for (int a = 0; a < axes; ++a) {
    check(op.window[a] > 0, "expected kernel_size to be positive, but found {}", op.window[a]);
    check(op.sliding.before[a].value() <= op.window[a] / 2,
          "the padding {} is more than half of kernel_size {}", op.sliding.before[a], op.window[a]);
    if (!options.ceil_mode) continue;
    op.overhang.push_back(importer::ceil_mode_overhang(op, x, a, importer::LateWindow::dropped));
  }
  return op;
}

Array max_pool(int axes, const Array& x, const PoolOptions& options, const PerAxis& dilation) {
  return slide("max_pool", axes, {x}, x.dtype(),
               [&](Value v) { return pool(v, pool_of(Pool::Kind::max, v, options, dilation)); });
}

Peaks max_pool_with_indices(int axes, const Array& x, const PoolOptions& options,
                            const PerAxis& dilation) {
  std::optional<Array> indices;
  const Array values = slide("max_pool", axes, {x}, x.dtype(), [&](Value v) {
    const Pool op = pool_of(Pool::Kind::max, v, options, dilation);
    const Value peaks = pool(v, op);
    const Shape sizes = importer::spatial_sizes(v);
    const Value plane = unsqueeze(reshape(iota(v.graph(), element_count(sizes)), sizes), {0, 1});
    const Value places = importer::places_of_peaks(v, op, peaks, plane);
    indices = exact(x.rank() == v.rank() ? places : squeeze(places, {0}), DType::i64);
    return peaks;
  });
  return {values, indices.value()};
}

Array max_unpool(int axes, const Peaks& peaks, const PoolOptions& options,
                 const std::vector<Array>& output_size) {
  const Array& x = peaks.values;
  return slide("max_unpool", axes, {x, peaks.indices}, x.dtype(), [&](Value v) {
    Trace& trace = Trace::current();
    const Value indices =
        shaped("the indices", trace.value_of(peaks.indices), trace.value_of(x).shape());
    const Extents window = each("kernel_size", options.kernel_size, axes);
    const Sliding sliding = sliding_of(
        axes, options.stride.empty() ? options.kernel_size : options.stride, {1}, options.padding);
    for (int a = 0; a < axes; ++a) {
      check(window[a] > 0 && sliding.strides[a] > 0,
            "expected kernel_size and stride to be positive, but found {} and {}", window[a],
            sliding.strides[a]);
    }
    Shape shape = importer::transposed_sizes(v, shape_of(window), sliding, PerAxis(axes));
    if (const int64_t given = std::ssize(output_size); given > 0) {
      check(given >= axes && given <= axes + 2,
            "expected output_size to have {} or {} entries, but found {}", axes, axes + 2, given);
      shape = trace.shape_of({output_size.end() - axes, output_size.end()});
    }
    const Dim planes = v.dim(0) * v.dim(1);
    const Shape flat{planes, element_count(importer::spatial_sizes(v))};
    const Value zeros = broadcast_to(scalar_like(v, 0), {planes, element_count(shape)});
    const Value y = scatter_at(zeros, along_axis(zeros, reshape(indices, flat), 1),
                               reshape(v, flat), Update::replace, Negative::refused);
    shape.insert(shape.begin(), {v.dim(0), v.dim(1)});
    return reshape(y, shape);
  });
}

Array avg_pool(int axes, const Array& x, const PoolOptions& options, bool count_include_pad) {
  const Pool::Kind kind = count_include_pad ? Pool::Kind::padded_average : Pool::Kind::average;
  return slide("avg_pool", axes, {x}, floating(x.dtype()),
               [&](Value v) { return pool(v, pool_of(kind, v, options)); });
}

Array lp_pool(int axes, const Array& x, double norm_type, const PoolOptions& options) {
  return slide("lp_pool", axes, {x}, floating(x.dtype()), [&](Value v) {
    return importer::power_pool(v, pool_of(Pool::Kind::padded_average, v, options), norm_type);
  });
}

}  // namespace

Array conv1d(const Array& x, const Array& weight, const std::optional<Array>& bias,
             const ConvOptions& options) {
  return conv(1, x, weight, bias, options);
}
Array conv2d(const Array& x, const Array& weight, const std::optional<Array>& bias,
             const ConvOptions& options) {
  return conv(2, x, weight, bias, options);
}
Array conv3d(const Array& x, const Array& weight, const std::optional<Array>& bias,
             const ConvOptions& options) {
  return conv(3, x, weight, bias, options);
}

Array conv_transpose1d(const Array& x, const Array& weight, const std::optional<Array>& bias,
                       const ConvTransposeOptions& options) {
  return conv_transpose(1, x, weight, bias, options);
}
Array conv_transpose2d(const Array& x, const Array& weight, const std::optional<Array>& bias,
                       const ConvTransposeOptions& options) {
  return conv_transpose(2, x, weight, bias, options);
}
Array conv_transpose3d(const Array& x, const Array& weight, const std::optional<Array>& bias,
                       const ConvTransposeOptions& options) {
  return conv_transpose(3, x, weight, bias, options);
}

Array max_pool1d(const Array& x, const PoolOptions& options, const PerAxis& dilation) {
  return max_pool(1, x, options, dilation);
}
Array max_pool2d(const Array& x, const PoolOptions& options, const PerAxis& dilation) {
  return max_pool(2, x, options, dilation);
}
Array max_pool3d(const Array& x, const PoolOptions& options, const PerAxis& dilation) {
  return max_pool(3, x, options, dilation);
}

Peaks max_pool1d_with_indices(const Array& x, const PoolOptions& options, const PerAxis& dilation) {
  return max_pool_with_indices(1, x, options, dilation);
}
Peaks max_pool2d_with_indices(const Array& x, const PoolOptions& options, const PerAxis& dilation) {
  return max_pool_with_indices(2, x, options, dilation);
}
Peaks max_pool3d_with_indices(const Array& x, const PoolOptions& options, const PerAxis& dilation) {
  return max_pool_with_indices(3, x, options, dilation);
}

Array max_unpool1d(const Peaks& peaks, const PoolOptions& options,
                   const std::vector<Array>& output_size) {
  return max_unpool(1, peaks, options, output_size);
}
Array max_unpool2d(const Peaks& peaks, const PoolOptions& options,
                   const std::vector<Array>& output_size) {
  return max_unpool(2, peaks, options, output_size);
}
Array max_unpool3d(const Peaks& peaks, const PoolOptions& options,
                   const std::vector<Array>& output_size) {
  return max_unpool(3, peaks, options, output_size);
}

Array avg_pool1d(const Array& x, const PoolOptions& options, bool count_include_pad) {
  return avg_pool(1, x, options, count_include_pad);
}
Array avg_pool2d(const Array& x, const PoolOptions& options, bool count_include_pad) {
  return avg_pool(2, x, options, count_include_pad);
}
Array avg_pool3d(const Array& x, const PoolOptions& options, bool count_include_pad) {
  return avg_pool(3, x, options, count_include_pad);
}

Array lp_pool1d(const Array& x, double norm_type, const PoolOptions& options) {
  return lp_pool(1, x, norm_type, options);
}
Array lp_pool2d(const Array& x, double norm_type, const PoolOptions& options) {
  return lp_pool(2, x, norm_type, options);
}
Array lp_pool3d(const Array& x, double norm_type, const PoolOptions& options) {
  return lp_pool(3, x, norm_type, options);
}

}  // namespace pippin::nn
