#include "base/output_file.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/error.h"
#include "base/storage.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;

class OutputFileTest : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directory(folder_);
    write(path_, "old");
  }
  void TearDown() override { fs::remove_all(folder_); }

  static void write(const fs::path& path, std::string_view content) {
    OutputFile file(path);
    file.write(content);
    file.commit();
  }
  std::string content() const { return std::string(Storage::map(path_)->chars()); }

  const fs::path folder_ = testing::TempDir() + text("pippin-output-{}", getpid());
  const fs::path path_ = folder_ / "file";
};

TEST_F(OutputFileTest, LeavesNoTraceUnlessCommitted) {
  OutputFile(path_).write("new");
  EXPECT_EQ(content(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(OutputFileTest, KeepsAPrivateFilePrivate) {
  const fs::perms only_mine = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path_, only_mine);
  write(path_, "new");
  EXPECT_EQ(content(), "new");
  EXPECT_EQ(fs::status(path_).permissions(), only_mine);
}

TEST_F(OutputFileTest, WritesThroughALink) {
  fs::create_symlink(path_, folder_ / "link");
  write(folder_ / "link", "new");
  EXPECT_EQ(content(), "new");
}

TEST_F(OutputFileTest, DoesNotReplaceAFolder) { EXPECT_THROW(write(folder_, "new"), Error); }

}  // namespace
}  // namespace pippin
