#include "pippin/cancel.h"

#include <thread>

#include "runtime/session.h"
#include "support/models.h"

namespace pippin::test {
namespace {

using namespace std::chrono_literals;
using Clock = CancelScope::Clock;

/// Counts from 0 in steps of `step`, until it reaches 5.
constexpr const char* kCount = R"(
%step = input(name=step, type=i64[]); %zero = constant(value=i64[]{0})
%loop = while(%zero, %step, condition={
  %n = input(name=n, type=i64[]); %five = constant(value=i64[]{5})
  %more = less(%n, %five); output more = %more
}, body={
  %n = input(name=n, type=i64[]); %step = input(name=step, type=i64[])
  %next = add(%n, %step); output n = %next
})
%n = result(%loop, index=0, type=i64[]); output n = %n)";

int64_t count(const Model& model, int64_t step) {
  return *model.run({{"step", integers({}, {step})}})[0].data<int64_t>();
}

auto is_cancelled(const std::string& words) {
  return testing::ThrowsMessage<Cancelled>(testing::HasSubstr(words));
}

TEST(Cancel, AnotherThreadEndsAnEndlessLoop) {
  const Model model(compile(parse(kCount)));
  std::jthread worker([&](const std::stop_token& token) {
    const CancelScope scope(token);
    EXPECT_THAT([&] { count(model, 0); }, is_cancelled("was cancelled"));
  });
  EXPECT_EQ(count(model, 2), 6);
  worker.request_stop();
  worker.join();
  EXPECT_EQ(count(model, 4), 8);
}

TEST(Cancel, AnOuterDeadlineHoldsWithinALaterOne) {
  const Model model(compile(parse(kCount)));
  {
    const CancelScope outer(Clock::now() + 5ms);
    const CancelScope inner(Clock::now() + 24h);
    EXPECT_THAT([&] { count(model, 0); }, is_cancelled("deadline"));
  }
  EXPECT_EQ(count(model, 2), 6);
}

TEST(Cancel, ARunStopsBeforeItsNextStep) {
  const Graph graph = parse(
      "%x = input(name=x, type=f32[8, 8]); %a = matmul(%x, %x); %b = matmul(%a, %a);"
      "output b = %b");
  const auto model = compile(graph);
  const Tensors inputs = random_inputs(graph);
  Session session(*model);
  int steps = 0;
  {
    std::stop_source source;
    const CancelScope scope(source.get_token());
    const auto stop_after = [&](const Step& step, const Frame& frame) {
      step.run(frame);
      ++steps;
      source.request_stop();
    };
    EXPECT_THAT([&] { session.run(views_of(inputs), stop_after); }, is_cancelled("was cancelled"));
  }
  EXPECT_EQ(steps, 1);
  EXPECT_TRUE(agree(session.run(views_of(inputs)), run(graph, inputs)));
}

}  // namespace
}  // namespace pippin::test
