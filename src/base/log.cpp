#include "base/log.h"

#include <cstdio>
#include <cstdlib>

#include "base/error.h"

namespace pippin {

bool is_logged(std::string_view topic) {
  const char* topics = std::getenv("PIPPIN_LOG");
  return topics && text(",{},", topics).find(text(",{},", topic)) != std::string::npos;
}

void log_line(std::string_view topic, std::string_view message) {
  if (is_logged(topic)) std::fputs(text("pippin: {}: {}\n", topic, message).c_str(), stderr);
}

}  // namespace pippin
