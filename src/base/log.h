#pragma once

#include <string_view>

namespace pippin {

/// Whether `PIPPIN_LOG`, a list with commas, names `topic`.
bool is_logged(std::string_view topic);

/// Writes the line "pippin: `topic`: `message`" to the standard error, if the topic is logged.
void log_line(std::string_view topic, std::string_view message);

}  // namespace pippin
