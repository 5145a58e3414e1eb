// The gradients of the ops that only models reach, against finite differences in f64. Those that
// array functions reach are in test_grad.py.

#include "support/models.h"
#include "tools/ops/gradient_check.h"

namespace pippin::test {
namespace {

void expect_gradients(const std::string& nodes) {
  SCOPED_TRACE(nodes);
  for (const std::string_view dtype : {"f64", "f32"}) {
    std::string source = nodes + "; output y = %y";
    for (size_t at = 0; (at = source.find('$')) != std::string::npos;) source.replace(at, 1, dtype);
    const Graph graph = parse(source);
    const Tensors inputs = random_inputs(graph);
    std::mt19937_64 random(source.size());
    const Device& device = dtype == "f64" ? reference_device() : cpu_device();
    EXPECT_GE(check_gradients(graph, views_of(inputs), device, random).compared,
              5 * std::ssize(inputs));
  }
}

std::string input(std::string_view name, std::string_view shape) {
  return text("%{0} = input(name={0}, type=$[{1}]);", name, shape);
}

TEST(Gradients, OfEveryKindOfScatter) {
  for (const char* mode : {"replace", "add", "sub", "mul", "div", "min", "max"}) {
    expect_gradients(input("x", "2, 3") + input("u", "2, 4") +
                     text("%i = constant(value=i64[4]{{2, 0, -1, 2}});"
                          "%y = scatter(%x, %i, %u, axis=1, mode={})",
                          mode));
  }
}

TEST(Gradients, OfRunningSumsWindowsAndCaches) {
  const std::string x = input("x", "1, 2, 4, 6");
  expect_gradients(x + "%y = cumsum(%x, axis=2)");
  expect_gradients(x + "%y = windows(%x, axis=3, size=2, step=2, dilation=3)");
  expect_gradients(x + input("p", "1, 1, 2, 3") +
                   "%y = overwrite(%x, %p, starts=[0, 1, 3, 0], steps=[1, 1, -2, 2])");
  expect_gradients(x + input("c", "4, 4") + input("s", "4, 4") + "%y = rope(%x, %c, %s, width=4)");
  expect_gradients(x + input("r", "1, 2, 1, 6") +
                   "%s = constant(value=i64[1]{2}); %y = append(%x, %r, %s, used=4)");
}

TEST(Gradients, OfEveryKindOfCell) {
  const auto expect_cell = [](int gates, int parts, std::string_view attributes) {
    expect_gradients(input("x", text("3, 2, {}, 2", gates)) + input("w", text("{}, 2, 2", gates)) +
                     input("h", text("{}, 2, 2", parts)) + input("t", "3, 2") +
                     text("%y = recurrent(%x, %w, %h, %t, {})", attributes));
  };
  expect_cell(3, 1, "cell=gru, places=[1, 0, 2], gate=hard_sigmoid");
  expect_cell(3, 1, "cell=gru_reset_after, places=[2, 0, 1], candidate=linear");
  expect_cell(4, 2, "cell=lstm, places=[0, 2, 1, 3], clip=0.3, output=sigmoid");
}

TEST(Gradients, PassOverQueriesThatSeeNoKey) {
  expect_gradients(input("q", "2, 3") + input("k", "2, 3") + input("v", "2, 2") +
                   "%b = constant(value=$[2, 2]{0, 0, -inf, -inf});"
                   "%y = attention(%q, %k, %v, %b, scale=0.5, zeros=hidden)");
}

TEST(Gradients, NameAnOpThatHasNone) {
  const Graph graph =
      parse("%x = input(name=x, type=f16[4]); %y = reinterpret(%x, to=bf16); output y = %y");
  EXPECT_THAT([&] { gradient_graph(graph); }, fails_with("reinterpret has no gradient"));
}

}  // namespace
}  // namespace pippin::test
