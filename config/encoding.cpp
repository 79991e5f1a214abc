#include "config/encoding.h"

#include <iconv.h>

#include <cstdint>

namespace warpseal::config {
namespace {

std::optional<std::string> convert(std::string_view text, const char* from, const char* to) {
  iconv_t converter = iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string input(text);
  std::string output(4 * text.size(), '\0');
  char* in = input.data();
  char* out = output.data();
  size_t in_left = input.size();
  size_t out_left = output.size();
  const size_t status = iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (status == static_cast<size_t>(-1)) return std::nullopt;
  output.resize(output.size() - out_left);
  return output;
}

}  // namespace

std::optional<std::string> decode_text(std::string_view saved) {
  std::optional<std::string> converted;
  if (saved.starts_with("\xff\xfe") || saved.starts_with("\xfe\xff")) {
    converted = convert(saved, "UTF-16", "UTF-8");
    if (!converted) return std::nullopt;
    saved = *converted;
  }
  if (saved.starts_with("\xef\xbb\xbf")) saved.remove_prefix(3);
  if (saved.find('\0') != std::string_view::npos) return std::nullopt;

  std::string text;
  text.reserve(saved.size());
  for (size_t i = 0; i < saved.size(); ++i) {
    if (saved.substr(i, 2) != "\r\n") text += saved[i] == '\r' ? '\n' : saved[i];
  }
  return text;
}

// Through glibc's built-in UCS-4, which needs no conversion module on disk.
bool is_utf8(std::string_view text) {
  return convert(text, "UTF-8", "UCS-4").has_value();
}

}  // namespace warpseal::config
