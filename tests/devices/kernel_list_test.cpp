// No kernel ships untested: each in the list needs a case here that reaches it. A case is a layer's
// line with random sizes. It runs at every instruction set, on several threads and on scattered
// buffers between guard bytes, against the reference device. The other files test the edges.

#include "devices/cpu/kernel_list.h"

#include "runtime/layer.h"
#include "support/layer_lines.h"
#include "tools/replay.h"

namespace pippin::test {
namespace {

constexpr int kSeeds = 4;

/// `$name` in a line stands for one of `low`, `low + step`, ... up to `high`.
struct Size {
  char name;
  int64_t low;
  int64_t high;
  int64_t step = 1;
};

struct Case {
  std::string_view kernel;
  std::string line;  ///< Its result is %y.
  std::vector<Size> sizes;
  Tolerance tolerance = kSameBits;
};

constexpr Tolerance kSum{3e-5};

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

const Case kCases[] = {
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
    {"depthwise",
     kImage + weights("w", "f32[$c, 1, $k, 3]") + "%y = conv(%x, %w, groups=$c, " + kWindow + ")",
     kSliding, kSum},
    {"conv", kImage + weights("w", "f32[$o, $c, $k, 3]") + "%y = conv(%x, %w, " + kWindow + ")",
     kSliding, kSum},
    {"matmul",
     input("x", "f32[$b, $m, $k]") + weights("w", "f32[$k, $n]") + input("r", "f32[$m, $n]") +
         "%p = matmul(%x, %w); %y = add(%p, %r)",
     kMatrices, kSum},
    {"rows", input("x", "f32[$b, $m, $n]") + "%y = softmax(%x, axis=2)", kMatrices, kSum},
    {"elementwise",
     input("x", "f32[$b, $m, $n]") + input("z", "f32[$m, 1]") + "%s = mul(%x, %z); %y = abs(%s)",
     kMatrices},
    {"attention",
     input("q", "f32[$b, $m, $k]") + input("k", "f32[$b, $n, $k]") + input("v", "f32[$n, $k]") +
         input("bias", "f32[$m, $n]") + "%y = attention(%q, %k, %v, %bias, scale=0.3)",
     kMatrices, kSum},
    {"pool", kImage + "%y = pool(%x, kind=average, window=[$k, 3], " + kWindow + ")", kSliding,
     kSum},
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
  for (const cpu::Kernel& kernel : cpu::kernel_list()) names.emplace_back(kernel.name);
  return names;
}

class EveryKernel : public testing::TestWithParam<std::string> {};

TEST_P(EveryKernel, MatchesTheReferenceOnRandomShapesAndReplays) {
  const std::string& kernel = GetParam();
  ASSERT_GT(std::ranges::count(kCases, kernel, &Case::kernel), 0) << "add a case for it";
  Random random(1);
  for (const Case& example : kCases) {
    for (int seed = 0; seed < kSeeds && example.kernel == kernel; ++seed) {
      const std::string line = with_random_sizes(example, random);
      SCOPED_TRACE(line);
      const Graph graph = parse_layer(line).graph;
      for (const cpu::KernelSet* kernels : cpu::available_kernels()) {
        const auto model = compile(graph, *make_cpu_device(*kernels, 1));
        ASSERT_THAT(model->program().last_stage().compiled->kernels(),
                    testing::Contains(testing::Field(&KernelInfo::name, kernel)))
            << "on " << kernels->name;
      }
      expect_like_reference(graph, example.tolerance);
      if (seed > 0) continue;

      for (const std::string& logged : layer_lines([&] { run(graph, random_inputs(graph)); })) {
        const Replay report = replay({logged, 2, 1});
        EXPECT_TRUE(report.passed()) << logged;
        EXPECT_THAT(report.kernels, testing::ElementsAre(report.logged_kernel)) << logged;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(InTheList, EveryKernel, testing::ValuesIn(kernel_names()),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace pippin::test
