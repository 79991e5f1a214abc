#include "pipeline/control/state_store.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/sha.h>
#include <sys/file.h>

#include <nlohmann/json.hpp>

#include "cipher/secret.h"
#include "common/hex.h"

namespace warpseal {
namespace {

using nlohmann::json;

constexpr uint64_t kFormatVersion = 1;
constexpr size_t kMaxFileBytes = size_t{256} << 20;

const std::filesystem::path& created(const std::filesystem::path& folder) {
  std::error_code error;
  if (std::filesystem::create_directories(folder, error)) {
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all, error);
  }
  if (error) {
    throw std::runtime_error(
        fmt::format("cannot create the state folder {}: {}; create it, or change state_dir",
                    printable(folder.string()), error.message()));
  }
  return folder;
}

// The library would turn -1 or 1.5 into a counter without a word.
uint64_t counter_from(const json& value) {
  if (!value.is_number_unsigned()) throw std::invalid_argument("a counter is not a whole number");
  return value.get<uint64_t>();
}

std::map<std::string, uint64_t> counters_from(const json& object) {
  std::map<std::string, uint64_t> counters;
  for (const auto& [name, value] : object.get_ref<const json::object_t&>()) {
    counters[name] = counter_from(value);
  }
  return counters;
}

}  // namespace

std::string sa_fingerprint(Spi spi, ConstBytes key) {
  constexpr std::string_view kLabel = "warpseal state";
  SecretBytes input(kLabel.size() + 4 + key.size());
  std::copy(kLabel.begin(), kLabel.end(), input.begin());
  store_be32(&input[kLabel.size()], static_cast<uint32_t>(spi));
  std::copy(key.begin(), key.end(), input.data() + kLabel.size() + 4);
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(input.data(), input.size(), digest.data());
  return to_hex(ConstBytes(digest).first(16));
}

StateStore::StateStore(const std::filesystem::path& folder)
    : file_(folder / "counters.json"), lock_(created(folder), O_RDONLY | O_DIRECTORY) {
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    throw std::runtime_error(
        fmt::format("another warpseald uses the state folder {}; give each its own state_dir",
                    printable(folder.string())));
  }
}

State StateStore::load() const {
  if (!std::filesystem::exists(file_)) return {};
  const std::string text = read_file(file_, kMaxFileBytes);
  const std::string shown = printable(file_.string());
  uint64_t version = 0;
  try {
    const json saved = json::parse(text);
    version = counter_from(saved.at("version"));
    if (version == kFormatVersion) {
      return {counter_from(saved.at("iv_mark")), counters_from(saved.at("outbound")),
              counters_from(saved.at("inbound"))};
    }
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format(
        "{} is damaged ({}); move it away, and give the tunnels new keys at both ends, because "
        "peers will refuse sequence numbers that start again",
        shown, printable(error.what())));
  }
  throw std::runtime_error(
      fmt::format("{} has format {}, and this warpseald reads format {}; run a later release",
                  shown, version, kFormatVersion));
}

void StateStore::save(const State& state) const {
  const json saved{{"version", kFormatVersion},
                   {"iv_mark", state.iv_mark},
                   {"outbound", state.outbound},
                   {"inbound", state.inbound}};
  replace_file(file_, saved.dump(1) + "\n");
}

}  // namespace warpseal
