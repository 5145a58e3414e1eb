#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <latch>
#include <thread>
#include <vector>

#include "pippin/error.h"

namespace pippin {
namespace {

bool runs_each_task_once(int threads, int64_t tasks) {
  std::vector<std::atomic<int>> runs(tasks);
  std::vector<std::atomic<int>> visits(threads);
  parallel(threads, tasks, [&](Tasks& own) {
    ++visits.at(own.thread());
    while (const auto task = own.next()) ++runs.at(*task);
  });
  return std::all_of(runs.begin(), runs.end(), [](const auto& count) { return count == 1; }) &&
         std::all_of(visits.begin(), visits.end(), [](const auto& count) { return count <= 1; });
}

/// Returns only if a worker joins in, and then calls `in_worker` there.
void meet_a_worker(void (*in_worker)()) {
  std::latch both(2);
  parallel(2, 2, [&](Tasks& own) {
    both.arrive_and_wait();
    if (own.thread() == 1) in_worker();
  });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 7}) {
    for (const int64_t tasks : {0, 1, 2, 5, 1000}) {
      EXPECT_TRUE(runs_each_task_once(threads, tasks)) << tasks << " on " << threads;
    }
  }
}

TEST(ThreadPool, RethrowsAWorkersExceptionAndCarriesOn) {
  EXPECT_THROW(meet_a_worker([] { throw Error("from a worker"); }), Error);
  EXPECT_TRUE(runs_each_task_once(3, 100));
}

TEST(ThreadPool, ServesManyCallersAtOnce) {
  std::atomic<int> failures = 0;
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int job = 0; job < 300; ++job) failures += runs_each_task_once(3, 50) ? 0 : 1;
    });
  }
  callers.clear();
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, HasWorkersAgainAfterAFork) {
  meet_a_worker([] {});
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // So that a child that hangs fails the test.
    meet_a_worker([] {});
    _exit(runs_each_task_once(3, 100) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace pippin
