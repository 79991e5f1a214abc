#include "config/sa.h"

#include <algorithm>
#include <system_error>

#include "common/file.h"
#include "common/hex.h"
#include "common/limits.h"
#include "config/encoding.h"

namespace warpseal::config {
namespace {

std::string_view without_0x(std::string_view text) {
  return text.starts_with("0x") || text.starts_with("0X") ? text.substr(2) : text;
}

uint32_t read_spi(const Setting& setting) {
  const std::string remedy = "use 0x100 to 0xFFFFFFFF";
  uint64_t spi = 0;
  if (setting.is_number()) {
    spi = setting.number(0, UINT32_MAX);
  } else {
    const std::string text(trimmed(setting.text()));
    const auto parsed = parse_unsigned(without_0x(text), 16);
    if (!parsed || *parsed > UINT32_MAX) {
      throw setting.finding(in_quotes(text) + " is not a 32-bit hex number",
                            remedy + ", or a decimal number without quotes");
    }
    spi = *parsed;
    if (parse_unsigned(text) && text.size() != 8) {
      setting.findings().warn(
          setting.finding(fmt::format("{} is read as hex, 0x{:x}", in_quotes(text), spi),
                          "add 0x for a hex number, or remove the quotes for a decimal number"));
    }
  }
  if (spi < limits::kMinSpi) {
    throw setting.finding("SPIs below 256 are reserved (RFC 4303 section 2.1)", remedy);
  }
  return static_cast<uint32_t>(spi);
}

void wipe(std::string& text) {
  explicit_bzero(text.data(), text.size());
}

std::string read_key_file(const Setting& setting) {
  const std::filesystem::path path = setting.file_path();
  std::string saved;
  try {
    saved = read_file(path, limits::kKeyFileBytes);
  } catch (const std::system_error& error) {
    throw setting.finding(
        fmt::format("cannot read {}: {}", in_quotes(setting.text()), error.code().message()),
        "name a file that holds the key in hex; a relative path starts from this file's folder");
  }
  if (is_world_readable(path)) {
    setting.findings().warn(setting.finding("every user can read this file", "chmod 600 it"));
  }
  auto text = decode_text(saved);
  wipe(saved);
  if (!text) throw setting.finding("the file is not text", "write the key into it in hex");
  return *std::move(text);
}

// Spaces, colons and line breaks may group the digits. `parts` says what the `bytes` consist of.
SecretBytes parse_key(std::string text, const Setting& setting, const Suite& suite, size_t bytes,
                      std::string_view parts) {
  SecretVector<char> digits;
  for (const char c : without_0x(trimmed(text))) {
    if (c != ' ' && c != ':' && c != '\t' && c != '\n') digits.push_back(c);
  }
  wipe(text);
  const std::string remedy = fmt::format("make one with: openssl rand -hex {}", bytes);
  const auto stray = std::find_if(digits.begin(), digits.end(), [](char c) {
    return !parse_unsigned({&c, 1}, 16);
  });
  if (stray != digits.end()) {
    throw setting.finding(
        fmt::format("character {} of the key is not a hex digit", stray - digits.begin() + 1),
        remedy);
  }
  auto key = from_hex<SecretBytes>({digits.data(), digits.size()});
  if (!key || key->size() != bytes) {
    throw setting.finding(fmt::format("the key has {} hex digits, but {} takes {} ({} bytes{})",
                                      digits.size(), suite.name, 2 * bytes, bytes, parts),
                          remedy);
  }
  return *std::move(key);
}

// From the setting `name`, or the file in its twin. Also returns which it was.
std::pair<SecretBytes, Setting> read_key(const Group& group, const std::string& name,
                                         const Suite& suite, size_t bytes, std::string_view parts) {
  const auto file = group.find(name + "_file");
  if (file && group.find(name)) throw file->finding(name + " is set as well", "keep only one");
  const Setting key = file ? *file : group.require(name, "\"0x...\"");
  return {parse_key(file ? read_key_file(key) : key.secret_text(), key, suite, bytes, parts), key};
}

}  // namespace

ReadSa read_sa(const Setting& setting, const Suite& suite) {
  const Group group(setting, {"spi", "key", "key_file", "auth_key", "auth_key_file"});
  const Setting spi = group.require("spi", "\"0x1001\"");
  const uint32_t number = read_spi(spi);
  auto [key, key_setting] = read_key(group, "key", suite, suite.key_bytes(),
                                     suite.salt_bytes == 0 ? "" : ", the last 4 of them salt");
  ReadSa sa{{number, std::move(key), {}}, spi, key_setting, std::nullopt};
  if (suite.hmac != Hmac::kNone) {
    std::tie(sa.value.auth_key, sa.auth_key) =
        read_key(group, "auth_key", suite, suite.auth_key_bytes(), "");
    return sa;
  }
  for (const char* name : {"auth_key", "auth_key_file"}) {
    if (const auto unused = group.find(name)) {
      throw unused->finding(fmt::format("{} does not use an auth_key", suite.name), "remove it");
    }
  }
  return sa;
}

}  // namespace warpseal::config
