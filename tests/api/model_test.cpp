#include "pippin/model.h"

#include <atomic>
#include <cstdlib>
#include <thread>

#include "devices/cpu/cpu_device.h"
#include "devices/cpu/kernel_set.h"
#include "support/models.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// Every block that Pippin takes from the system has an owner that comes from here.
void* operator new(size_t bytes) {
  ++allocations;
  if (void* block = std::malloc(std::max<size_t>(bytes, 1))) return block;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(std::max<size_t>(bytes, 1));
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }

namespace pippin::test {
namespace {

constexpr const char* kEveryKernel =
    "%x = input(name=x, type=f32[1, 8, n]); %w = input(name=w, type=f32[8, 8, 1]);"
    "%i = input(name=i, type=i32[4]);"
    "%c = conv(%x, %w, strides=[1], dilations=[1], before=[1], after=[1]);"
    "%p = pool(%c, window=[2], strides=[1], dilations=[1], before=[0], after=[0]);"
    "%t = transpose(%p, order=[0, 2, 1]); %a = attention(%t, %t, %t); %m = matmul(%p, %a);"
    "%l = layer_norm(%m, axes=[2], epsilon=1); %j = concat(%l, %l, %l, axis=1);"
    "%g = gather(%j, %i, axis=1); %r = iota(size=8); %f = cast(%r, to=f32); %y = add(%g, %f);"
    "output y = %y; output m = %m";

TEST(Context, ARepeatedRunAllocatesNothing) {
  const Graph graph = parse(kEveryKernel);
  const Model model(compile(graph, *make_cpu_device(cpu::best_kernels(), 2)));
  const Tensors frames[] = {random_inputs(graph, {{"n", 300}}), random_inputs(graph, {{"n", 9}})};
  const std::vector<TensorView> inputs[] = {views_of(frames[0]), views_of(frames[1])};
  const Tensors results = run(graph, frames[0]);
  const std::vector<TensorView> outputs = views_of(results);
  Context context(model);
  for (const auto& views : inputs) context.run(views, outputs);

  const int64_t before = allocations;
  for (const auto& views : inputs) context.run(views, outputs);
  EXPECT_EQ(allocations - before, 0);
}

TEST(Model, RunsFromManyThreadsOnManyShapes) {
  const Graph graph = parse(kEveryKernel);
  const auto shared = compile(graph, *make_cpu_device(cpu::best_kernels(), 2));
  const auto alone = compile(graph);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&] {
      for (int64_t n = 0; n < 80; ++n) {  // More than a session keeps schedules for.
        const Tensors inputs = random_inputs(graph, {{"n", n}});
        EXPECT_TRUE(agree(shared->run(views_of(inputs)), alone->run(views_of(inputs))));
      }
    });
  }
}

TEST(Model, SaysWhatIsWrongWithItsArguments) {
  const Model model(
      compile(parse("%x = input(name=x, type=f32[n, 3, 2]); %s = input(name=s, type=f32[n]);"
                    "%y = neg(%s); %z = exp(%s); output y = %y; output z = %z")));
  std::array<float, 64> memory{};
  const auto at = [&](int start, const Extents& shape) {
    return TensorView(&memory[start], f32, shape);
  };
  const TensorView x = at(0, {2, 3, 2});
  const TensorView s = at(20, {2});

  const std::pair<NamedViews, const char*> bad_inputs[] = {
      {{{"x", x}}, "input \"s\" is missing"},
      {{{"x", x}, {"t", s}}, "its inputs are \"x\", \"s\""},
      {{{"x", x}, {"s", {s.data, i32, {2}}}}, "input \"s\" has type i32, but the model takes f32"},
      {{{"x", at(0, {2, 2, 3})}, {"s", s}}, "this looks like channels-last data"},
      {{{"x", at(0, {3, 2})}, {"s", s}}, "add a batch axis"},
      {{{"x", x}, {"s", at(20, {3})}}, "n is already 2"},
      {{{"x", x}, {"s", {nullptr, f32, {2}}}}, "input \"s\" is a null pointer"},
      {{{"x", x}, {"s", {static_cast<char*>(s.data) + 1, f32, {2}}}}, "is not aligned"},
  };
  for (const auto& bad : bad_inputs) {
    EXPECT_THAT([&] { model.run(bad.first); }, fails_with(bad.second));
  }

  const std::pair<TensorView, const char*> bad_outputs[] = {
      {at(40, {3}), "output \"z\" has shape [3], but the model gives [2]"},
      {{&memory[40], f32, {2}, {0}}, "overlap its elements"},
      {at(31, {2}), "outputs \"y\" and \"z\" overlap"},
  };
  for (const auto& bad : bad_outputs) {
    EXPECT_THAT(([&] { model.run({{"x", x}, {"s", s}}, {{"y", at(30, {2})}, {"z", bad.first}}); }),
                fails_with(bad.second));
  }
  EXPECT_THAT([&] { Context(model).run({&x, 1}, {}); },
              fails_with("takes 2 inputs, but was given 1"));
}

TEST(Model, WritesToColumnsOfOneMatrix) {
  const Model model(compile(
      parse("%x = input(name=x, type=f32[2]); %y = neg(%x); output y = %y; output z = %x")));
  const Tensor matrix = floats({2, 3}, {7, 7, 7, 7, 7, 7});
  const auto column = [&](int j) { return TensorView(matrix.data<float>() + j, f32, {2}, {3}); };
  model.run({{"x", floats({2}, {1, 2})}}, {{"y", column(0)}, {"z", column(2)}});
  EXPECT_TRUE(agree(matrix, floats({2, 3}, {-1, 7, 1, -2, 7, 2})));
}

TEST(Precision, OnlyDeclaredShowsAnOverflowInsideASpelledOutNorm) {
  const Graph graph = parse(
      "%h = input(name=x, type=f16[2]); %x = cast(%h, to=f32); %n = constant(value=f32[]{2});"
      "%a = mul(%x, %x); %b = mark(%a, as=f16); %s = reduce(%b, kind=sum, axes=[0]);"
      "%c = div(%s, %n); %d = mark(%c, as=f16); %e = rsqrt(%d); %f = mark(%e, as=f16);"
      "%g = mul(%x, %f); %y = cast(%g, to=f16); output y = %y");
  const Tensors inputs = {floats({2}, {300, -300}, f16)};
  expect_everywhere(graph, inputs, {floats({2}, {0, -0.0}, f16)});
  for (const Precision precision : {Precision::automatic, Precision::f32}) {
    expect_on_cpu(graph, inputs, {floats({2}, {1, -1}, f16)}, kSameBits, {precision});
  }
}

}  // namespace
}  // namespace pippin::test
