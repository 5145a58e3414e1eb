#include "base/shared_library.h"

#include <gmock/gmock.h>

#include "pippin/error.h"

namespace pippin {
namespace {

using testing::HasSubstr;
using testing::StrEq;
using testing::ThrowsMessage;

TEST(SharedLibrary, LoadsTheFirstThatIsThere) {
  const SharedLibrary library({"libabsent.so.1", "libm.so.6"});
  EXPECT_EQ(library.name(), "libm.so.6");
  double (*cube_root)(double) = nullptr;
  library.load(cube_root, "cbrt");
  EXPECT_EQ(cube_root(8), 2);
  EXPECT_THAT([&] { library.load(cube_root, "absent"); },
              ThrowsMessage<Error>(HasSubstr("libm.so.6 has no function absent")));
}

TEST(SharedLibrary, NamesEachMissingFileOnce) {
  const std::vector<std::string> names = {"libabsent.so.2", "/no/libabsent.so.2", "libabsent.so.1"};
  EXPECT_THAT([&] { SharedLibrary{names}; },
              ThrowsMessage<Error>(StrEq("libabsent.so.2 or libabsent.so.1 was not found")));
}

TEST(SharedLibrary, SaysWhyAFileThatIsThereDoesNotLoad) {
  EXPECT_THAT([] { SharedLibrary({"/dev/null"}); },
              ThrowsMessage<Error>(HasSubstr("cannot be loaded: /dev/null: ")));
}

TEST(SharedLibrary, KnowsItsOwnBinary) {
  EXPECT_EQ(own_binary(), std::filesystem::canonical("/proc/self/exe"));
}

}  // namespace
}  // namespace pippin
