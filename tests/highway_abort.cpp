// Under a sanitizer Highway checks its arguments, and calls this, which its headers don't define.

#include <hwy/base.h>

#include <cstdio>
#include <cstdlib>

void hwy::Abort(const char* file, int line, const char* format, ...) {
  std::fprintf(stderr, "%s:%d: Highway: %s\n", file, line, format);
  std::abort();
}
