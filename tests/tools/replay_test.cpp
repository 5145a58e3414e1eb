#include "tools/replay.h"

#include "runtime/layer.h"
#include "runtime/stand_in.h"
#include "support/layer_lines.h"
#include "support/random_graph.h"

namespace pippin::test {
namespace {

TEST(Replay, TakesEveryLineOfARandomGraph) {
  size_t count = 0;
  for (uint64_t seed = 1; seed < 160; ++seed) {
    const Sample sample = random_graph(seed % 2 == 0 ? Menu::exact : Menu::layers, seed);
    for (const std::string& line : layer_lines([&] { run(sample.graph, sample.inputs); })) {
      SCOPED_TRACE(line);
      const Replay report = replay({line, 2, 1});
      ASSERT_LE(report.error, report.tolerance);
      // The fuser chooses these two by what comes before them, which a line leaves out.
      if (report.logged_kernel == "rows" && line.find("reduce(") == line.npos) continue;
      if (report.logged_kernel == "concat" && report.kernels[0] == "rows") continue;
      ASSERT_THAT(report.kernels, testing::ElementsAre(report.logged_kernel));
      ++count;
    }
  }
  EXPECT_GT(count, 200U);
}

TEST(Replay, SurvivesADamagedLine) {
  const std::string line =
      "conv in bf16: %0 = input(type=f32[1, 4, n], strides=[36, 1, 4]); %1 = weights(type=f32[8, "
      "4, 2], low=-1, high=1, zeros=32, block=[2, 2, 1], group=[2, 1, 1]); %2 = conv(%0, %1, "
      "groups=1, strides=[2], dilations=[1], before=[1], after=[0]); %3 = output(%2, strides=[40, "
      "5, 1]); %4 = size(of=n, is=9)";
  ASSERT_TRUE(replay({line, 1, 1}).passed());
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = line;
    char& victim = damaged[random.below(std::ssize(line))];
    victim = random.pick(std::string_view(std::isdigit(victim) ? "0123456789-" : " 0-%;,[]\"#"));
    try {
      EXPECT_TRUE(replay({damaged, 1, 1}).passed()) << damaged;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(StandIn, KeepsTheCountAndThePatternOfTheZeros) {
  const Type matrix{DType::f32, {32, 48}};
  const StandIn cases[] = {
      {.type = matrix, .strides = {1, 40}, .low = 1, .high = 2},
      {.type = matrix, .low = -1, .high = 1, .zeros = 1001},
      {.type = matrix, .low = 2, .high = 3, .zeros = 1200, .block = {4, 4}},
      {.type = matrix, .low = -1, .high = 1, .zeros = 1152, .group = {1, 8}},
      {.type = {DType::i8, {32, 48}}, .low = -3, .high = 7, .zeros = 1248, .group = {16, 1}},
      {.type = {DType::u8, {192}}, .bits = {32, 48}, .zeros = 160, .block = {2, 8}},
  };
  for (const StandIn& wanted : cases) {
    const StandIn found = StandIn::like(wanted.make(1).view, wanted.bits);
    const auto members = [](const StandIn& s) {
      return text("{} {} {} {} {} {} {}", s.type, s.strides, s.low, s.high, s.zeros, s.block,
                  s.group);
    };
    EXPECT_EQ(members(found), members(wanted));
  }
}

}  // namespace
}  // namespace pippin::test
