// No kernel ships untested: each in the list, and each of its forms, needs a case here that reaches
// it. A case is a layer's line with random sizes. It runs at every instruction set, on several
// threads and on scattered buffers between guard bytes, against the reference device. The other
// files test the edges.

#include "devices/cpu/kernel_list.h"

#include "runtime/layer.h"
#include "support/layer_lines.h"
#include "support/opencl.h"
#include "tools/replay.h"

namespace pippin::test {
namespace {

constexpr int kSeeds = 4;
constexpr std::string_view kLogPrefix = "pippin: layers: ";

/// `$name` in a line stands for one of `low`, `low + step`, ... up to `high`.
struct Size {
  char name;
  int64_t low;
  int64_t high;
  int64_t step = 1;
};

struct Case {
  std::string_view name;  ///< A kernel's, perhaps followed by "_as_" and a form.
  std::string line;       ///< Its result is %y.
  std::vector<Size> sizes;
  Tolerance tolerance = kSameBits;
};

constexpr Tolerance kSum{3e-5};
constexpr Tolerance kRoundedSum{5e-2};

std::string input(std::string_view name, std::string_view type) {
  return text("%{} = input(type={});", name, type);
}

std::string weights(std::string_view name, std::string_view type,
                    std::string_view elements = "low=-0.5, high=0.5") {
  return text("%{} = weights(type={}, {});", name, type, elements);
}

const std::string kWindow = "strides=[$s, $t], dilations=[1, $d], before=[$p, 1], after=[0, $p]";
const std::string kSame = "strides=[1, 1], dilations=[1, 1], before=[1, 1], after=[1, 1]";
const std::string kPointwise = "strides=[1, 1], dilations=[1, 1], before=[0, 0], after=[0, 0]";
const std::string kImage = input("x", "f32[$n, $c, $h, $w]");
const std::vector<Size> kSliding = {{'n', 1, 2},  {'c', 2, 21}, {'o', 1, 70}, {'h', 4, 11},
                                    {'w', 7, 19}, {'k', 2, 4},  {'s', 1, 3},  {'t', 1, 2},
                                    {'d', 1, 2},  {'p', 0, 1}};
const std::vector<Size> kMatrices = {{'b', 1, 3}, {'m', 1, 20}, {'k', 10, 70}, {'n', 10, 140}};
const std::vector<Size> kPlanes = {{'n', 1, 2},   {'c', 2, 3}, {'o', 1, 7}, {'h', 12, 16},
                                   {'w', 70, 99}, {'k', 2, 4}, {'s', 1, 2}, {'t', 1, 1},
                                   {'d', 1, 2},   {'p', 0, 1}};
const std::vector<Size> kBlocks = {{'n', 1, 2}, {'c', 16, 48}, {'h', 4, 6},
                                   {'w', 5, 8}, {'k', 3, 4},   {'s', 1, 2},
                                   {'t', 1, 2}, {'d', 1, 2},   {'p', 0, 1}};

const std::string kChannelsLast =
    input("t", "f32[$n, $h, $w, $c]") + "%x = transpose(%t, order=[0, 3, 1, 2]);";
const std::string kConv =
    kImage + weights("w", "f32[$o, $c, $k, 3]") + "%y = conv(%x, %w, " + kWindow + ")";
const std::string kDepthwise =
    weights("w", "f32[$c, 1, $k, 3]") + "%y = conv(%x, %w, groups=$c, " + kWindow + ")";
const std::string kPool = "%y = pool(%x, kind=average, window=[$k, 3], " + kWindow + ")";
const std::string kMatMul = input("x", "f32[$b, $m, $k]") + weights("w", "f32[$k, $n]") +
                            input("r", "f32[$m, $n]") + "%p = matmul(%x, %w); %y = add(%p, %r)";
const std::string kBytes = "low=-128, high=127";

const std::string kAttentionGradient =
    input("q", "f32[$b, $m, $k]") + input("k", "f32[$b, $n, $k]") + input("v", "f32[$n, $e]") +
    input("r", "f32[$b, $m, $e]") + input("dy", "f32[$b, $m, $e]") + input("bias", "f32[$m, $n]") +
    "%y = attention_gradient(%q, %k, %v, %r, %dy, %bias, scale=0.3)";

std::string recurrent_gradient(int parts, int gates, int factors, std::string_view attributes) {
  std::string line = input("dy", text("f32[{}, $b + 1, $m, $k]", parts)) +
                     weights("w", text("f32[{}, $k, $k]", gates), "low=-0.1, high=0.1");
  std::string operands;
  for (int i = 0; i < factors; ++i) {
    line += input(text("f{}", i), "f32[$b, $m, $k]");
    operands += text("%f{}, ", i);
  }
  return line + text("%y = recurrent_gradient(%dy, %w, {}{})", operands, attributes);
}
const std::vector<Size> kSequences = {{'b', 0, 3}, {'m', 1, 14}, {'k', 10, 100}};
const std::string kChannelSums = input("dy", "f32[$n, $c, $h, $w]") + input("m", "f32[$n, $c]") +
                                 "%y = channel_sums(%x, %dy, %m)";
const std::vector<Size> kPixels = {{'n', 1, 2}, {'c', 1, 70}, {'h', 1, 20}, {'w', 7, 20}};

const Case kCases[] = {
    {"conv_int8",
     input("x", "u8[$n, $c, $h, $w]") + weights("w", "i8[$o, $c, $k, 3]", kBytes) +
         "%u = constant(value=u8[1, 1, 1, 1]{131}); %v = constant(value=i8[1, 1, 1, 1]{$p});"
         "%y = integer_conv(%x, %w, %u, %v, " +
         kWindow + ")",
     kSliding},
    {"matmul_int8",
     input("x", "i8[$b, $m, $k]") + weights("w", "i8[$k, $n]", kBytes) +
         "%u = constant(value=i8[1, 1, 1]{-9}); %v = constant(value=i8[1, 1]{0});"
         "%y = integer_matmul(%x, %w, %u, %v)",
     kMatrices},
    {"sparse",
     input("x", "f32[$m, $k]") + weights("w", "f32[$k, $n]", "low=-1, high=1, zeros=15500") +
         "%y = matmul(%x, %w)",
     {{'m', 1, 30}, {'k', 126, 131}, {'n', 126, 131}},
     kSum},
    {"sparse",
     kImage + weights("w", "f32[$o, $c, 2, 3]", "low=-1, high=1, zeros=11500") +
         "%y = conv(%x, %w, " + kSame + ")",
     {{'n', 1, 2}, {'c', 31, 32}, {'o', 63, 66}, {'h', 1, 5}, {'w', 2, 7}},
     kSum},
    {"bottleneck",
     input("x", "f32[1, $c, $h, $w]") + weights("e", "f32[$e, $c, 1, 1]") +
         weights("d", "f32[$e, 1, 3, 3]") + weights("p", "f32[$o, $e, 1, 1]") +
         text("%a = conv(%x, %e, {0}); %b = conv(%a, %d, groups=$e, {1}); %y = conv(%b, %p, {0})",
              kPointwise, kSame),
     {{'c', 1, 5}, {'e', 65, 80}, {'o', 1, 5}, {'h', 45, 50}, {'w', 45, 50}},
     kSum},
    {"winograd",
     kImage + weights("w", "f32[$o, $c, 3, 3]") + "%y = conv(%x, %w, " + kSame + ")",
     {{'n', 1, 1}, {'c', 32, 48, 16}, {'o', 32, 70}, {'h', 13, 19}, {'w', 13, 19}},
     {2e-4}},
    {"depthwise", kChannelsLast + kDepthwise, kBlocks, kSum},
    {"depthwise_as_planar", kImage + kDepthwise, kPlanes, kSum},
    {"depthwise_as_blocked", kImage + kDepthwise, kBlocks, kSum},
    {"conv", kConv, kSliding, kSum},
    {"conv_as_winograd",
     kImage + input("w", "f32[$o, $c, 3, 3]") + "%y = conv(%x, %w, " + kSame + ")",
     {{'n', 4, 4}, {'c', 32, 32}, {'o', 32, 35}, {'h', 15, 16}, {'w', 15, 16}},
     {2e-4}},
    {"winograd_gradient",
     kImage + input("dy", "f32[$n, $o, $h, $w]") +
         "%y = weight_gradient(%x, %dy, weights=[$o, $c, 3, 3], " + kSame + ")",
     {{'n', 0, 3}, {'c', 32, 80, 48}, {'o', 32, 80, 48}, {'h', 1, 6}, {'w', 1, 9}},
     {2e-4}},
    {"winograd_gradient",
     kImage + input("dy", "f32[$n, $o, $h, $w]") +
         "%y = weight_gradient(%x, %dy, weights=[$o, $c, 3, 3], " + kSame + ")",
     {{'n', 130, 140}, {'c', 32, 32}, {'o', 32, 32}, {'h', 1, 1}, {'w', 5, 5}},
     {5e-4}},
    {"depthwise_gradient",
     kImage + weights("w", "f32[$c, 1, $k, 3]") + "%p = conv(%x, %w, groups=$c, " + kWindow +
         "); %y = weight_gradient(%x, %p, weights=[$c, 1, $k, 3], groups=$c, " + kWindow + ")",
     kBlocks,
     {2e-4, 1e-5}},
    {"conv_as_planar", kConv, kPlanes, kSum},
    {"conv_as_conv_bf16", "conv in bf16:" + kConv, kSliding, kRoundedSum},
    {"matmul", kMatMul, kMatrices, kSum},
    {"matmul_as_matvec",
     input("x", "f32[$b, $k]") + input("w", "f32[$k, $n]") + "%y = matmul(%x, %w)", kMatrices,
     kSum},
    {"matmul_as_matmul_bf16", "matmul in bf16:" + kMatMul, kMatrices, kRoundedSum},
    {"matmul_as_matmul_blocks",
     input("x", "f32[$m, 96]") + weights("b", "u8[$n, 3, 22]", "low=0, high=35") +
         "%w = blocks(%b, format=q5_0); %t = transpose(%w, order=[1, 0]); %y = matmul(%x, %t)",
     {{'m', 1, 20}, {'n', 90, 140}},
     kRoundedSum},
    {"rows", input("x", "f32[$b, $m, $n]") + "%y = softmax(%x, axis=2)", kMatrices, kSum},
    {"rows_as_columns",
     input("x", "f32[$b, $m, $n]") + "%y = softmax(%x, axis=1)",
     {{'b', 1, 3}, {'m', 130, 200}, {'n', 64, 140}},
     kSum},
    {"elementwise",
     input("x", "f32[$b, $m, $n]") + input("z", "f32[$m, 1]") + "%s = mul(%x, %z); %y = abs(%s)",
     kMatrices},
    {"attention",
     input("q", "f32[$b, $m, $k]") + input("k", "f32[$b, $n, $k]") + input("v", "f32[$n, $k]") +
         input("bias", "f32[$m, $n]") + "%y = attention(%q, %k, %v, %bias, scale=0.3)",
     kMatrices, kSum},
    {"experts",
     input("x", "f32[$m, 1, $k]") + weights("w", "f32[$e, $k, $n]") +
         weights("i", "i32[$m, $b]", "low=0, high=9") + "%y = expert_matmul(%x, %w, %i)",
     {{'b', 1, 3}, {'e', 10, 30}, {'m', 1, 20}, {'k', 3, 20}, {'n', 10, 140}},
     kSum},
    {"pool_int8",
     input("x", "i8[$n, $c, $h, $w]") + "%y = pool(%x, kind=max, window=[$k, 3], " + kWindow + ")",
     kSliding},
    {"pool", kChannelsLast + kPool, kSliding, kSum},
    {"pool_as_blocked", kImage + kPool, kBlocks, kSum},
    {"pool_as_planar", kImage + kPool, kPlanes, kSum},
    {"moments",
     kImage + "%y = layer_norm(%x, axes=[2, 3], epsilon=0.001)",
     {{'n', 1, 2}, {'c', 1, 36}, {'h', 2, 20}, {'w', 7, 20}},
     kSum},
    {"attention_gradient",
     kAttentionGradient,
     {{'b', 1, 3}, {'m', 1, 45}, {'n', 1, 70}, {'k', 1, 70}, {'e', 1, 20}},
     kSum},
    {"attention_gradient",
     kAttentionGradient,
     {{'b', 1, 1}, {'m', 260, 300}, {'n', 5, 20}, {'k', 2, 5}, {'e', 2, 5}},
     kSum},
    {"recurrent_gradient", recurrent_gradient(1, 1, 1, "cell=rnn"), kSequences, kSum},
    {"recurrent_gradient", recurrent_gradient(1, 3, 5, "cell=gru, places=[1, 0, 2]"), kSequences,
     kSum},
    {"recurrent_gradient", recurrent_gradient(1, 3, 5, "cell=gru_reset_after, places=[2, 0, 1]"),
     kSequences, kSum},
    {"recurrent_gradient", recurrent_gradient(2, 4, 6, "cell=lstm, places=[0, 2, 1, 3]"),
     kSequences, kSum},
    {"channel_sums", kImage + kChannelSums, kPixels, kSum},
    {"channel_sums", kChannelsLast + kChannelSums, kPixels, kSum},
    {"to_peaks",
     kImage + "%p = pool(%x, kind=max, window=[$k, 3], " + kWindow +
         "); %y = to_peaks(%x, %p, window=[$k, 3], " + kWindow + ")",
     kSliding, kSum},
    {"resample",
     kImage + "%y = resample(%x, axis=3, count=$o, start=-1, step=$s, divisor=$k, is_cubic=true, "
              "cubic_slope=-0.75)",
     kSliding, kSum},
    {"fft", input("x", "f32[$m, $n, 2]") + "%y = fft(%x, length=$n, divisor=root_of_length)",
     kMatrices, kSum},
    {"gather",
     input("x", "f16[$b, $k, $n]") + input("i", "i32[2, $m]") + "%y = gather(%x, %i, axis=1)",
     kMatrices},
    {"flat_index",
     input("i", "i64[$b, 1]") + input("j", "i64[$n]") + "%y = flat_index(%i, %j, sizes=[$k, $n])",
     kMatrices},
    {"scatter",
     input("x", "f32[$k, $n]") + input("i", "i64[$m]") + input("u", "f32[$m, $n]") +
         "%y = scatter(%x, %i, %u, axis=0, mode=max)",
     kMatrices},
    {"append",
     input("cache", "f32[5, $b, $k, $n]") + input("rows", "f32[5, $b, $b, $n]") +
         weights("starts", "i64[5]", "low=0, high=7") +
         "%y = append(%cache, %rows, %starts, used=$n)",
     kMatrices},
    {"argsort",
     input("x", "f32[$b, $n, $m]") + "%y = argsort(%x, axis=1, order=descending, count=7)",
     kMatrices},
    {"cumsum", input("x", "i32[$b, $k, $n]") + "%y = cumsum(%x, axis=1)", kMatrices},
    {"suppress",
     input("boxes", "f32[$b, $n, 4]") + input("scores", "f32[$b, $n]") +
         weights("classes", "i64[$b, $n]", "low=0, high=1") +
         "%t = constant(value=f32[]{0.1}); %y = suppress(%boxes, %scores, %classes, %t, count=$n)",
     kMatrices},
    {"uniform", input("key", "u64[]") + "%y = uniform(%key, shape=[$m, $n])", kMatrices},
    {"recurrent",
     input("x", "f32[$b, $m, 4, $k]") + weights("w", "f32[4, $k, $k]", "low=-0.1, high=0.1") +
         input("state", "f32[2, $m, $k]") +
         "%y = recurrent(%x, %w, %state, cell=lstm, places=[0, 1, 2, 3])",
     kMatrices, kSum},
    {"delta_rule",
     input("q", "f32[2, $m, $b, $k]") + weights("k", "f32[2, $m, $b, $k]", "low=-0.1, high=0.1") +
         weights("decay", "f32[2, $m, $b, $k]", "low=0.8, high=1") +
         input("v", "f32[2, $m, $b, $n]") + weights("beta", "f32[2, $m, $b]", "low=0, high=1") +
         input("state", "f32[2, $b, $n, $k]") +
         "%y = delta_rule(%q, %k, %decay, %v, %beta, %state, kept=$b)",
     {{'b', 1, 3}, {'m', 2, 6}, {'k', 1, 90}, {'n', 1, 70}},
     kSum},
    {"dequantize",
     weights("codes", "i8[$m, $n]", "low=-128, high=127") + weights("scale", "f32[$m, 1]") +
         "%y = dequantize(%codes, %scale, shape=[$m, $n], scale=true)",
     {{'m', 90, 110}, {'n', 92, 130}}},
    {"overwrite",
     input("x", "f32[$k, $n]") + input("part", "f32[$b, $b]") +
         "%y = overwrite(%x, %part, starts=[$b, 1], steps=[2, 3])",
     kMatrices},
    {"concat",
     input("a", "i16[$b, $m, $n]") + input("b", "i16[$b, $k, $n]") + "%y = concat(%a, %b, axis=1)",
     kMatrices},
    {"fill", "%y = iota(size=$n)", {{'n', 8193, 9000}}},
    {"reference", input("a", "i32[$m, $k]") + input("b", "i32[$k, $n]") + "%y = matmul(%a, %b)",
     kMatrices},
};

std::string with_random_sizes(const Case& example, Random& random) {
  std::string line = example.line + "; %result = output(%y)";
  for (const auto& [name, low, high, step] : example.sizes) {
    const std::string size = std::to_string(low + step * random.below((high - low) / step + 1));
    for (size_t at = 0; (at = line.find(std::string{'$', name}, at)) != line.npos;)
      line.replace(at, 2, size);
  }
  return line;
}

std::vector<std::string> kernel_names() {
  std::vector<std::string> names;
  for (const cpu::Kernel& kernel : cpu::kernel_list()) {
    names.emplace_back(kernel.name);
    for (const std::string_view form : kernel.forms) {
      if (!form.empty()) names.push_back(text("{}_as_{}", kernel.name, form));
    }
  }
  return names;
}

/// What a line of the log says ran, as a case names it.
std::string name_in(const std::string& logged) {
  const size_t form = logged.rfind(", as ");
  const std::string kernel = parse_layer(logged.substr(kLogPrefix.size())).kernel;
  return form == logged.npos ? kernel : kernel + "_as_" + logged.substr(form + 5);
}

class EveryKernel : public testing::TestWithParam<std::string> {};

TEST_P(EveryKernel, MatchesTheReferenceOnRandomShapesAndReplays) {
  const std::string& name = GetParam();
  if (name.ends_with("bf16") && !cpu::best_kernels().word_dot(cpu::Arithmetic::bf16))
    GTEST_SKIP() << "this processor has no bf16 products";
  if (name.ends_with("blocks") && !cpu::best_kernels().blocks())
    GTEST_SKIP() << "this processor has no products of blocks";
  const WithoutGpus only_the_cpu(name.ends_with("blocks"));
  Random random(1);
  int reached = 0;  // A form goes by the sizes, so some draws may get another.
  for (const Case& example : kCases) {
    for (int seed = 0; seed < kSeeds && example.name == name; ++seed) {
      const GpuSample on_gpus(seed, kSeeds);
      const std::string line = with_random_sizes(example, random);
      SCOPED_TRACE(line);
      const Layer layer = parse_layer(line);
      const CompileOptions options{layer.precision};
      const Graph& graph = layer.graph;
      for (const cpu::KernelSet* kernels : cpu::available_kernels()) {
        const auto model = compile(graph, *make_cpu_device(*kernels, 1), options);
        ASSERT_THAT(
            model->program().last_stage().compiled->kernels(),
            testing::Contains(testing::Field(&KernelInfo::name, name.substr(0, name.find("_as_")))))
            << "on " << kernels->name;
      }
      const Tensors inputs = random_inputs(graph);
      expect_on_cpu(graph, inputs, run_reference(graph, inputs), example.tolerance, options);

      for (const auto& logged : layer_lines([&] { run(graph, inputs, cpu_device(), options); })) {
        if (name_in(logged) != name || reached++ > 0) continue;
        const Replay report = replay({logged, 2, 1});
        EXPECT_TRUE(report.passed()) << logged;
        EXPECT_THAT(report.kernels, testing::ElementsAre(report.logged_kernel)) << logged;
      }
    }
  }
  EXPECT_GE(reached, kSeeds / 2) << "add a case that reaches it";
}

INSTANTIATE_TEST_SUITE_P(InTheList, EveryKernel, testing::ValuesIn(kernel_names()),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace pippin::test
