// Traced arrays and their functions, one for one. The package gives them their Python manners.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "api/trace.h"
#include "arrays.h"
#include "bindings.h"
#include "pippin/fft.h"
#include "pippin/nn.h"

namespace pippin::python {
namespace {

using Arrays = std::vector<Array>;
using AxisList = std::vector<int64_t>;
using Optional = std::optional<Array>;

template <class... Parameters>
using Table = std::initializer_list<std::pair<const char*, Array (*)(Parameters...)>>;

const Table<const Array&> kUnary = {
    {"abs", abs}, {"sign", sign}, {"square", square}, {"floor", floor}, {"ceil", ceil},
    {"round", round}, {"trunc", trunc}, {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"exp", exp},
    {"expm1", expm1}, {"log", log}, {"log1p", log1p}, {"log2", log2}, {"log10", log10},
    {"sin", sin}, {"cos", cos}, {"tan", tan}, {"asin", asin}, {"acos", acos}, {"atan", atan},
    {"sinh", sinh}, {"cosh", cosh}, {"tanh", tanh}, {"asinh", asinh}, {"acosh", acosh},
    {"atanh", atanh}, {"erf", erf}, {"sigmoid", sigmoid}, {"isnan", isnan}, {"isinf", isinf},
    {"isfinite", isfinite}, {"signbit", signbit},
    {"negative", operator- },
     {"bitwise_invert", operator~},
      {"relu", nn::relu},
      {"silu", nn::silu},
      {"gelu", nn::gelu},
      {"gelu_tanh", nn::gelu_tanh}};

const Table<const Array&, const Array&> kBinary = {
    {"pow", pow}, {"floor_divide", floor_divide}, {"minimum", minimum}, {"maximum", maximum},
    {"atan2", atan2}, {"hypot", hypot}, {"logaddexp", logaddexp}, {"copysign", copysign},
    {"trunc_divide", trunc_divide}, {"fmod", fmod}, {"multiply_no_nan", multiply_no_nan},
    {"divide_no_nan", divide_no_nan}, {"log_with_eps", log_with_eps},
    {"rsqrt_with_eps", rsqrt_with_eps}, {"reciprocal_with_eps", reciprocal_with_eps},
    {"matmul", matmul},
    {"add", operator+ },
     {"subtract", operator- },
      {"multiply", operator* },
       {"divide", operator/ },
        {"remainder", operator% },
         {"bitwise_and", operator& },
          {"bitwise_or", operator| },
           {"bitwise_xor", operator^ },
            {"bitwise_left_shift", operator<< },
             {"bitwise_right_shift", operator>> },
              {"equal", operator== },
               {"not_equal", operator!= },
                {"less", operator<},
                 {"less_equal", operator<= },
                  {"greater", operator> }, {"greater_equal", operator>= } };

const Table<const Array&, const AxisSet&, bool> kReductions = {
    {"sum", sum}, {"prod", prod}, {"min", min},  {"max", max},
    {"any", any}, {"all", all},   {"mean", mean}};

const Table<const Array&, const AxisSet&, bool, const Array&> kSpreads = {{"var", var},
                                                                          {"std", stddev}};

const Table<const Array&, std::optional<int64_t>, bool> kSearches = {{"argmin", argmin},
                                                                     {"argmax", argmax}};

const Table<const Array&, const FftOptions&> kTransforms = {
    {"fft", fft}, {"ifft", ifft}, {"rfft", rfft}, {"irfft", irfft}};

const Table<const Array&, const AxisList&> kWithAxes = {
    {"permute_dims", permute_dims}, {"expand_dims", expand_dims}, {"squeeze", squeeze}};

const Table<const Array&, const Arrays&> kWithShape = {{"reshape", reshape},
                                                       {"broadcast_to", broadcast_to}};

const Table<const Arrays&, int64_t> kJoins = {{"concat", concat}, {"stack", stack}};

const Table<const Array&, const Arrays&, const nn::NormOptions&> kNorms = {
    {"rms_norm", nn::rms_norm}, {"layer_norm", nn::layer_norm}};

const Table<const Array&, const Array&, const Optional&, const nn::ConvOptions&> kConvs = {
    {"conv1d", nn::conv1d}, {"conv2d", nn::conv2d}, {"conv3d", nn::conv3d}};

const Table<const Array&, const Array&, const Optional&, const nn::ConvTransposeOptions&>
    kTransposedConvs = {{"conv_transpose1d", nn::conv_transpose1d},
                        {"conv_transpose2d", nn::conv_transpose2d},
                        {"conv_transpose3d", nn::conv_transpose3d}};

const Table<const Array&, const nn::PoolOptions&, const nn::PerAxis&> kMaxPools = {
    {"max_pool1d", nn::max_pool1d}, {"max_pool2d", nn::max_pool2d}, {"max_pool3d", nn::max_pool3d}};

const Table<const nn::Peaks&, const nn::PoolOptions&, const Arrays&> kUnpools = {
    {"max_unpool1d", nn::max_unpool1d},
    {"max_unpool2d", nn::max_unpool2d},
    {"max_unpool3d", nn::max_unpool3d}};

const Table<const Array&, const nn::PoolOptions&, bool> kAveragePools = {
    {"avg_pool1d", nn::avg_pool1d}, {"avg_pool2d", nn::avg_pool2d}, {"avg_pool3d", nn::avg_pool3d}};

const Table<const Array&, double, const nn::PoolOptions&> kLpPools = {
    {"lp_pool1d", nn::lp_pool1d}, {"lp_pool2d", nn::lp_pool2d}, {"lp_pool3d", nn::lp_pool3d}};

/// A Python number becomes a number, and anything else a constant.
Array lift(nb::handle object) {
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (PyFloat_CheckExact(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (PyLong_CheckExact(object.ptr())) return nb::cast<int64_t>(object);
  const auto array = within("a constant", [&] { return BorrowedArray::for_reading(object); });
  if (Trace& trace = Trace::current(); trace.borrows(array.view()))
    trace.lenders.emplace_back(array);
  return Array(array.view());
}

void bind_each(nb::module_& ops, const auto& table, const auto&... arguments) {
  for (const auto& [name, function] : table) ops.def(name, function, arguments...);
}

void bind_layers(nb::module_& ops) {
  ops.def("softmax", nn::softmax);
  ops.def("linear",
          nb::overload_cast<const Array&, const Array&, const std::optional<Array>&>(nn::linear),
          nb::arg(), nb::arg(), nb::arg().none());
  ops.def("embedding", nn::embedding);
  nb::class_<nn::NormOptions>(ops, "NormOptions")
      .def(nb::init<Optional, Optional, double>(), nb::arg().none(), nb::arg().none(), nb::arg());
  bind_each(ops, kNorms);
  ops.def("batch_norm", nn::batch_norm);
  ops.def("group_norm", nn::group_norm);
  ops.def("instance_norm", nn::instance_norm);
  ops.def(
      "scaled_dot_product_attention",
      [](const Array& query, const Array& key, const Array& value, const Optional& mask,
         bool is_causal, const Optional& scale, bool grouped, const nn::Dropout& dropout) {
        return nn::scaled_dot_product_attention(query, key, value,
                                                {mask, is_causal, scale, grouped, dropout});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg(),
      nb::arg());
}

void bind_sliding_layers(nb::module_& ops) {
  using nn::PerAxis;
  nb::class_<nn::ConvOptions>(ops, "ConvOptions")
      .def(nb::init<PerAxis, PerAxis, PerAxis, int64_t, bool, PerAxis>());
  nb::class_<nn::ConvTransposeOptions>(ops, "ConvTransposeOptions")
      .def(nb::init<PerAxis, PerAxis, PerAxis, int64_t, PerAxis>());
  nb::class_<nn::PoolOptions>(ops, "PoolOptions").def(nb::init<PerAxis, PerAxis, PerAxis, bool>());
  bind_each(ops, kConvs, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  bind_each(ops, kTransposedConvs, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  bind_each(ops, kMaxPools);
  for (const auto& [name, pool] :
       {std::pair{"max_pool1d_with_indices", &nn::max_pool1d_with_indices},
        {"max_pool2d_with_indices", &nn::max_pool2d_with_indices},
        {"max_pool3d_with_indices", &nn::max_pool3d_with_indices}}) {
    ops.def(name,
            [pool = pool](const Array& x, const nn::PoolOptions& options, const PerAxis& dilation) {
              const nn::Peaks peaks = pool(x, options, dilation);
              return std::pair(peaks.values, peaks.indices);
            });
  }
  nb::class_<nn::Peaks>(ops, "Peaks").def(nb::init<Array, Array>());
  bind_each(ops, kUnpools);
  bind_each(ops, kAveragePools);
  bind_each(ops, kLpPools);
}

void bind_sequence_layers(nb::module_& ops) {
  const auto optional = nb::arg().none();
  nb::class_<nn::CellWeights>(ops, "CellWeights")
      .def(nb::init<Array, Array, Optional, Optional, Optional>(), nb::arg(), nb::arg(), optional,
           optional, optional);
  for (const auto& [name, layer] : {std::pair{"rnn_tanh", &nn::rnn_tanh},
                                    {"rnn_relu", &nn::rnn_relu},
                                    {"gru", &nn::gru},
                                    {"lstm", &nn::lstm}}) {
    ops.def(name, [layer = layer](const Array& x, const std::vector<nn::CellWeights>& cells,
                                  const Arrays& state, bool bidirectional, bool batch_first) {
      const nn::Recurrence result = layer(x, cells, {state, bidirectional, batch_first});
      return std::pair(result.output, result.state);
    });
  }

  using nn::Projection;
  nb::class_<Projection>(ops, "Projection").def(nb::init<Array, Optional>(), nb::arg(), optional);
  nb::class_<nn::MultiHeadWeights>(ops, "MultiHeadWeights")
      .def(nb::init<Projection, Projection, Projection, Projection, Optional, Optional>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), optional, optional);
  nb::class_<nn::MultiHeadOptions>(ops, "MultiHeadOptions")
      .def(nb::init<Optional, Optional, bool, bool, bool, bool, nn::Dropout>(), optional, optional,
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  ops.def("multi_head_attention",
          [](const Array& query, const Array& key, const Array& value, int64_t heads,
             const nn::MultiHeadWeights& weights, const nn::MultiHeadOptions& options) {
            const nn::Attended result =
                nn::multi_head_attention(query, key, value, heads, weights, options);
            return std::pair(result.output, result.weights);
          });
}

/// A mode comes as its place in its enum.
void bind_image_layers(nb::module_& ops) {
  ops.def("pad", [](const Array& x, const Arrays& amounts, uint8_t mode, const Array& value) {
    return nn::pad(x, amounts, nn::PadMode{mode}, value);
  });
  ops.def("interpolate", [](const Array& x, const Arrays& size, const std::vector<double>& factors,
                            uint8_t mode, bool aligns, bool recomputes, bool antialias) {
    return nn::interpolate(
        x, {size, factors, nn::InterpolateMode{mode}, aligns, recomputes, antialias});
  });
  ops.def("grid_sample", [](const Array& x, const Array& grid, uint8_t mode, uint8_t padding,
                            bool aligns) {
    return nn::grid_sample(x, grid, {nn::GridSampleMode{mode}, nn::GridPadding{padding}, aligns});
  });
  ops.def("affine_grid", nn::affine_grid);
}

void bind_ops(nb::module_ ops) {
  bind_each(ops, kUnary);
  bind_each(ops, kBinary);
  bind_each(ops, kReductions);
  bind_each(ops, kSpreads);
  bind_each(ops, kWithAxes);
  bind_each(ops, kWithShape);
  bind_each(ops, kJoins);
  ops.def("astype",
          [](const Array& x, nb::handle dtype) { return astype(x, dtype_from_numpy(dtype)); });
  ops.def("where", where);
  ops.def("clip", clip, nb::arg(), nb::arg().none(), nb::arg().none());
  ops.def("full", [](const Arrays& shape, const Array& fill) { return full(shape, fill); });
  ops.def(
      "arange",
      [](const Array& start, const Array& stop, const Array& step, nb::handle dtype) {
        return arange(start, stop, step,
                      dtype.is_none() ? std::nullopt : std::optional(dtype_from_numpy(dtype)));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  ops.def("moveaxis", moveaxis);
  ops.def("flip", flip);
  ops.def("slice", slice, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
  ops.def("take", take);
  ops.def("unstack", unstack);
  ops.def("einsum", einsum);
  ops.def("addmm", addmm);
  ops.def("add_einsum", add_einsum);
  bind_each(ops, kSearches, nb::arg(), nb::arg().none(), nb::arg());
  for (const auto& [name, transform] : kTransforms) {
    ops.def(
        name,
        [transform = transform](const Array& x, std::optional<int64_t> n, int64_t axis,
                                uint8_t norm) { return transform(x, {n, axis, FftNorm{norm}}); },
        nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  }
  bind_layers(ops);
  bind_sequence_layers(ops);
  bind_sliding_layers(ops);
  bind_image_layers(ops);
}

}  // namespace

void bind_traced(nb::module_& module) {
  nb::class_<AxisSet>(module, "AxisSet").def(nb::init<>()).def(nb::init<AxisList>());
  nb::class_<Array>(module, "Traced")
      .def(nb::init<const Array&>())
      .def_prop_ro("dtype", [](const Array& x) { return numpy_dtype(x.dtype()); })
      .def_prop_ro("ndim", &Array::rank)
      .def("_is_number", &Array::is_number)
      .def("_sizes", &Array::shape)
      .def("__bool__", &Array::operator bool)
      .def("_as_int", &Array::operator int64_t)
      .def("__float__", &Array::operator double);
  module.def("lift", lift);
  bind_ops(module.def_submodule("ops"));
}

}  // namespace pippin::python
