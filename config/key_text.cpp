#include "config/key_text.h"

#include <algorithm>

#include "config/encoding.h"

namespace warpseal::config {
namespace {

// The shortest key has 16 bytes.
constexpr size_t kKeyHexDigits = 32;
constexpr size_t kKeyBase64Digits = 22;

bool is_upper(char c) {
  return c >= 'A' && c <= 'Z';
}
bool is_lower(char c) {
  return c >= 'a' && c <= 'z';
}
bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
bool is_hex(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F');
}

bool has_hex_run(std::string_view text, size_t digits, std::string_view separators) {
  size_t run = 0;
  for (const char c : text) {
    if (is_hex(c)) {
      if (++run >= digits) return true;
    } else if (separators.find(c) == std::string_view::npos) {
      run = 0;
    }
  }
  return false;
}

// It also finds hex with a mistyped digit.
bool has_random_word(std::string_view text, std::string_view symbols, bool (*is_telling)(char)) {
  const auto is_in_word = [&](char c) {
    return is_upper(c) || is_lower(c) || is_digit(c) || symbols.find(c) != std::string_view::npos;
  };
  while (!text.empty()) {
    const std::string_view word(text.begin(), std::ranges::find_if_not(text, is_in_word));
    if (word.size() >= kKeyBase64Digits && std::ranges::count_if(word, is_telling) >= 4)
      return true;
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return false;
}

// "\xa0\xa1" in quotes gives the key's own bytes.
bool is_binary(std::string_view text) {
  return text.size() >= kKeyHexDigits / 2 && !is_utf8(text) &&
         std::ranges::count_if(text, [](char c) { return (c & 0x80) != 0; }) >= 4;
}

}  // namespace

bool may_hold_key(std::string_view text) {
  return has_hex_run(text, kKeyHexDigits / 2 + 1, " :-") ||
         has_hex_run(text, kKeyHexDigits, " :-\t\r\n,._xX\\") ||
         has_random_word(text, "+/=", is_upper) || has_random_word(text, "", is_digit) ||
         is_binary(text);
}

}  // namespace warpseal::config
