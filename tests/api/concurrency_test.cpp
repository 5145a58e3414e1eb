// What Pippin shares between threads, and what the child of a fork finds of it.

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <latch>
#include <thread>

#include "base/fork.h"
#include "devices/cpu/cpu_device.h"
#include "devices/cpu/kernel_set.h"
#include "pippin/function.h"
#include "runtime/rates.h"
#include "runtime/weight_store.h"
#include "support/models.h"
#include "support/setting.h"

namespace pippin::test {
namespace {

using namespace std::chrono_literals;

/// Whether `body` returns true in the child of a fork, rather than false or never.
bool holds_in_a_child(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Threads, EightThatEachRunOneModelTenThousandTimesGetIdenticalResults) {
  const Graph graph = parse(
      "%x = input(name=x, type=f32[n, 16]); %w = input(name=w, type=f32[16, 16]);"
      "%m = matmul(%x, %w); %t = tanh(%m); %y = softmax(%t, axis=1); output y = %y");
  const auto model = compile(graph, *make_cpu_device(cpu::best_kernels(), 2));
  // Threads that had the same inputs could not show a mix-up. The last takes the pool's workers.
  std::vector<Tensors> inputs;
  std::vector<Tensor> expected;
  for (const int64_t rows : {1, 2, 3, 5, 7, 4096}) {
    inputs.push_back(random_inputs(graph, {{"n", rows}}));
    expected.push_back(run(graph, inputs.back())[0]);
  }
  std::vector<std::vector<TensorView>> views;
  for (const Tensors& tensors : inputs) views.push_back(views_of(tensors));

  std::atomic<int> identical = 0;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int turn = 0; turn < 10'000; ++turn) {
        const int which = turn % 200 == 0 ? 5 : (thread + turn) % 5;
        const Tensor y = model->run(views[which])[0];
        identical += y.shape() == expected[which].shape() &&
                     std::memcmp(y.data(), expected[which].data(), y.byte_count()) == 0;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(identical, 80'000);
}

TEST(Fork, WaitsUntilAForkSafeMutexIsFree) {
  ForkSafeMutex outer;
  ForkSafeMutex inner;
  int steps = 0;
  std::latch is_held(1);
  const std::jthread holder([&] {
    const std::lock_guard lock(outer);
    is_held.count_down();
    std::this_thread::sleep_for(20ms);
    const std::lock_guard nested(inner);  // By now the fork is waiting, and must let it pass.
    ++steps;
  });
  is_held.wait();
  EXPECT_TRUE(holds_in_a_child([&] {
    const std::lock_guard lock(outer);
    return steps == 1;
  }));

  const std::lock_guard own(inner);
  EXPECT_TRUE(holds_in_a_child([] { return true; }));
}

TEST(Fork, OrphansAnOrphanableMutexOnlyIfItIsHeld) {
  OrphanableMutex mutex;
  mutex.lock();
  EXPECT_FALSE(mutex.is_orphaned());
  EXPECT_TRUE(holds_in_a_child([&] { return mutex.is_orphaned(); }));
  const std::jthread waiter([&] { const std::lock_guard lock(mutex); });
  mutex.unlock();
}

TEST(Fork, LetsAChildMakeWhatItsParentHadBegunToMakeOnce) {
  const pid_t parent = getpid();
  std::latch has_begun(1);
  std::latch may_end(1);
  const auto make = [&] {
    if (getpid() == parent) {
      has_begun.count_down();
      may_end.wait();
    }
    return getpid();
  };
  std::jthread maker([&] { once(make); });
  has_begun.wait();
  EXPECT_TRUE(holds_in_a_child([&] { return once(make) == getpid(); }));
  may_end.count_down();
  maker.join();
  EXPECT_TRUE(holds_in_a_child([&] { return once(make) == parent; }));
}

TEST(Fork, LeavesNoSharedTableLocked) {
  const Setting no_disk_cache("PIPPIN_CACHE_DIR", "/dev/null");
  std::vector<PackRequest> requests;
  const Literal source = Literal::of(Tensor(DType::f32, {4}));
  for (int i = 0; i < 1000; ++i) {
    requests.push_back({source, std::to_string(i), 16, [](std::byte*) {}});
  }
  const auto packed = packed_weights(requests);  // Each later call looks at them all, under a lock.
  const Function twice = pippin::compile([](const Array& x) { return x + x; });
  const float one = 1;
  const std::function<bool()> uses[] = {
      [&] { return packed_weights({requests.data(), 1})[0] == packed[0]; },
      [&] { return measured_rate(cpu_device(), Unit::call, false) > 0; },
      [&] { return *twice.run({TensorView(&one, DType::f32, {1})})[0].data<float>() == 2; },
  };
  for (const auto& use : uses) {
    ASSERT_TRUE(use());
    const std::jthread busy([&](const std::stop_token& token) {
      while (!token.stop_requested()) use();
    });
    for (int child = 0; child < 20; ++child) ASSERT_TRUE(holds_in_a_child(use));
  }
}

}  // namespace
}  // namespace pippin::test
