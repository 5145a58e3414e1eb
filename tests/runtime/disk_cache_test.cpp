#include "runtime/disk_cache.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "base/error.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;

class DiskCacheTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  std::string compiled(DiskCache::Key key) {
    return DiskCache(root_).find_or_compile(key, "a kernel", [&] {
      ++builds_;
      return joined(key);
    });
  }
  fs::path only_entry() const { return fs::directory_iterator(entries_)->path(); }

  const fs::path root_ = testing::TempDir() + text("pippin-cache-{}", getpid());
  const fs::path entries_ = root_ / "entries";
  int builds_ = 0;
};

TEST_F(DiskCacheTest, CompilesOnceForEachKey) {
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(compiled({"ab", "c"}), "ab, c");
    EXPECT_EQ(compiled({"a", "bc"}), "a, bc");
    EXPECT_EQ(compiled({}), "");
  }
  EXPECT_EQ(builds_, 3);
}

TEST_F(DiskCacheTest, LogsOnlyRealBuilds) {
  setenv("PIPPIN_LOG", "other,compile", 1);
  testing::internal::CaptureStderr();
  compiled({"source"});
  compiled({"source"});
  unsetenv("PIPPIN_LOG");
  compiled({"unlogged"});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "pippin: compile: a kernel\n");
}

TEST_F(DiskCacheTest, RebuildsADamagedEntry) {
  compiled({"source"});
  for (const int size : {0, 10, 64, 69, 71}) {
    fs::resize_file(only_entry(), size);
    builds_ = 0;
    EXPECT_EQ(compiled({"source"}), "source");
    EXPECT_EQ(compiled({"source"}), "source");
    EXPECT_EQ(builds_, 1);
  }
}

TEST_F(DiskCacheTest, KeepsNothingFromAFailedBuild) {
  const auto refuse = []() -> std::string { fail("a syntax error"); };
  EXPECT_THROW(DiskCache(root_).find_or_compile({"source"}, "a kernel", refuse), Error);
  EXPECT_TRUE(fs::is_empty(entries_));
}

TEST_F(DiskCacheTest, IsPrivateAndDistrustsAFolderThatIsNot) {
  compiled({"source"});
  EXPECT_EQ(fs::status(entries_).permissions(), fs::perms::owner_all);
  fs::permissions(entries_, fs::perms::all);
  EXPECT_FALSE(DiskCache(root_).find({"source"}));
}

TEST_F(DiskCacheTest, WorksWithoutAFolder) {
  std::ofstream(root_) << "a file";
  EXPECT_EQ(compiled({"source"}), "source");
  EXPECT_EQ(compiled({"source"}), "source");
  EXPECT_EQ(builds_, 2);
}

TEST_F(DiskCacheTest, DropsWhatWasUsedLongestAgoAndOnlyItsOwnFiles) {
  const DiskCache cache(root_, 2500);
  std::ofstream(entries_ / "notes.txt") << std::string(5000, 'n');
  const std::string content(1000, 'x');
  cache.store({"a"}, content);
  cache.store({"b"}, content);
  for (const auto& entry : fs::directory_iterator(entries_))
    fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours(1));
  cache.find({"a"});
  cache.store({"c"}, content);
  EXPECT_TRUE(cache.find({"a"}) && cache.find({"c"}));
  EXPECT_FALSE(cache.find({"b"}));
  EXPECT_TRUE(fs::exists(entries_ / "notes.txt"));
}

TEST_F(DiskCacheTest, GivesWholeEntriesWhileOtherProcessesWrite) {
  const auto churn = [&](char mine) {
    const DiskCache cache(root_);
    for (int turn = 0; turn < 10; ++turn) {
      cache.store({"shared"}, std::string(100'000, mine));
      const std::optional<std::string> found = cache.find({"shared"});
      if (found && *found != std::string(100'000, found->front())) return false;
    }
    return true;
  };
  const pid_t child = fork();
  if (child == 0) _exit(churn('c') ? 0 : 1);
  EXPECT_TRUE(churn('p'));
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(DiskCache(root_).find({"shared"}));
}

}  // namespace
}  // namespace pippin
