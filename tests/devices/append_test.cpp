#include "runtime/session.h"
#include "support/models.h"

namespace pippin::test {
namespace {

Graph appending(int64_t capacity, int64_t used) {
  return parse(text(
      "%cache = input(name=cache, type=f32[2, 1, {}, 1]); %rows = input(name=rows, type=f32[2, 1, "
      "1, 1]); %starts = input(name=starts, type=i64[2]);"
      "%y = append(%cache, %rows, %starts, used={}); output y = %y",
      capacity, used));
}

Tensor cache(const std::vector<double>& values) {
  return floats({2, 1, std::ssize(values) / 2, 1}, values);
}

TEST(Append, EachSequenceGrowsFromItsOwnEnd) {
  const Tensor rows = cache({8, 9});
  const Tensor starts = integers({2}, {2, 0});
  expect_everywhere(appending(2, 3), {cache({1, 2, 3, 4}), rows, starts},
                    {cache({1, 2, 8, 9, 0, 0})});
  expect_everywhere(appending(4, 3), {cache({1, 2, 3, 4, 5, 6, 7, -1}), rows, starts},
                    {cache({1, 2, 8, 4, 9, 0, 0, -1})});
}

TEST(Append, ACacheThatIsAlsoTheOutputIsNotCopied) {
  const Tensors inputs = {cache(std::vector<double>(16, 1)), cache({8, 9}), integers({2}, {2, 0})};
  std::vector<std::string_view> steps;
  const auto model = compile(appending(8, 3));
  Session(*model).run(views_of(inputs), views_of({inputs[0]}),
                      [&](const Step& step, const Frame& frame) {
                        step.run(frame);
                        steps.push_back(step.kernel);
                      });
  EXPECT_THAT(steps, testing::ElementsAre("append"));
  EXPECT_TRUE(agree(inputs[0], cache({1, 1, 8, 1, 1, 1, 1, 1, 9, 0, 0, 1, 1, 1, 1, 1})));
}

}  // namespace
}  // namespace pippin::test
