#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace warpseal::config {

// A text file as any editor saves it, as UTF-8 with LF line ends and no byte order mark. Nothing if
// it is not text.
std::optional<std::string> decode_text(std::string_view saved);

bool is_utf8(std::string_view text);

}  // namespace warpseal::config
