#include "pipeline/control/state_store.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/sha.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "cipher/secret.h"
#include "common/hex.h"

namespace warpseal {
namespace {

using nlohmann::json;

// An older release must refuse a file that lags behind a journal.
constexpr uint64_t kFormatWithoutJournal = 1;
constexpr uint64_t kFormatWithJournal = 2;
constexpr size_t kMinJournalBytes = size_t{1} << 20;  // at which it is merged into the file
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

State::Counters counters_from(const json& object) {
  State::Counters counters;
  for (const auto& [name, value] : object.get_ref<const json::object_t&>()) {
    counters[name] = counter_from(value);
  }
  return counters;
}

State state_from(const json& saved) {
  return {counter_from(saved.at("iv_mark")), counters_from(saved.at("outbound")),
          counters_from(saved.at("inbound"))};
}

json as_json(const State& state) {
  return {{"iv_mark", state.iv_mark}, {"outbound", state.outbound}, {"inbound", state.inbound}};
}

// A crash can cut the last line short. Nothing that it reserved has been used then.
void replay(std::string_view journal, State& state) {
  for (size_t end = 0; (end = journal.find('\n')) != std::string_view::npos;) {
    const json line = json::parse(journal.substr(0, end), nullptr, end + 1 != journal.size());
    if (!line.is_discarded()) state.raise_to(state_from(line));
    journal.remove_prefix(end + 1);
  }
}

template <class Parse>
void parse_file(const std::filesystem::path& file, const Parse& parse) {
  const std::string text = read_file(file, kMaxFileBytes);
  try {
    parse(text);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format(
        "{} is damaged ({}); move it away, and give the tunnels new keys at both ends, because "
        "peers will refuse sequence numbers that start again",
        printable(file.string()), printable(error.what())));
  }
}

bool has_size(const std::filesystem::path& file, size_t size) {
  std::error_code error;
  return std::filesystem::file_size(file, error) == size;
}

}  // namespace

void State::raise_to(const State& other) {
  iv_mark = std::max(iv_mark, other.iv_mark);
  for (const auto member : {&State::outbound, &State::inbound}) {
    for (const auto& [fingerprint, value] : other.*member) {
      uint64_t& own = (this->*member)[fingerprint];
      own = std::max(own, value);
    }
  }
}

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
    : folder_(folder), file_(folder / "counters.json"), journal_(folder / "counters.journal") {
  lock();
}

void StateStore::lock() {
  auto opened = std::make_unique<FileDescriptor>(created(folder_), O_RDONLY | O_DIRECTORY);
  if (flock(opened->get(), LOCK_EX | LOCK_NB) != 0) {
    throw std::runtime_error(
        fmt::format("another warpseald uses the state folder {}; give each its own state_dir",
                    printable(folder_.string())));
  }
  lock_ = std::move(opened);
}

bool StateStore::holds_lock() const {
  struct stat locked {};
  struct stat named {};
  return lock_ != nullptr && fstat(lock_->get(), &locked) == 0 &&
         stat(folder_.c_str(), &named) == 0 && locked.st_dev == named.st_dev &&
         locked.st_ino == named.st_ino;
}

State StateStore::load() const {
  State state;
  uint64_t version = kFormatWithoutJournal;
  const auto is_known = [&] {
    return version == kFormatWithoutJournal || version == kFormatWithJournal;
  };
  if (std::filesystem::exists(file_)) {
    parse_file(file_, [&](const std::string& text) {
      const json saved = json::parse(text);
      version = counter_from(saved.at("version"));
      if (is_known()) state = state_from(saved);
    });
  }
  if (!is_known()) {
    throw std::runtime_error(
        fmt::format("{} has format {}, and this warpseald reads up to {}; run a later release",
                    printable(file_.string()), version, kFormatWithJournal));
  }
  if (std::filesystem::exists(journal_)) {
    parse_file(journal_, [&](const std::string& text) { replay(text, state); });
  } else if (version == kFormatWithJournal) {
    spdlog::warn("{} is missing, so peers may refuse sequence numbers that were used before",
                 printable(journal_.string()));
  }
  return state;
}

void StateStore::write_whole(const State& state, uint64_t version) const {
  json saved = as_json(state);
  saved["version"] = version;
  replace_file(file_, saved.dump(1) + "\n");
}

void StateStore::save(const State& state) {
  State merged = state;
  merged.raise_to(adopted_);
  if (!holds_lock()) {
    lock();
    merged.raise_to(load());
  }
  write_whole(merged, kFormatWithoutJournal);
  std::filesystem::remove(journal_);
}

void StateStore::update(State& whole, const State& changes) {
  whole.raise_to(changes);
  is_in_use_ |= !changes.empty();
  std::optional<Sizes> sizes = std::exchange(sizes_, std::nullopt);
  if (!holds_lock()) {
    sizes.reset();
    lock_.reset();
    lock();
    // Until it has been read, the new folder must not count as ours.
    auto held = std::move(lock_);
    adopted_.raise_to(load());
    whole.raise_to(adopted_);
    lock_ = std::move(held);
    spdlog::warn("the state folder {} was replaced, and is now locked again",
                 printable(folder_.string()));
  }
  if (!is_in_use_) return;

  if (!sizes || !has_size(file_, sizes->file) || !has_size(journal_, sizes->journal) ||
      sizes->journal > std::max(sizes->file, kMinJournalBytes)) {
    // In this order, the journal never lacks what the file lacks.
    const FileDescriptor existing(journal_, O_WRONLY | O_CREAT);
    write_whole(whole, kFormatWithJournal);
    replace_file(journal_, "");
    sizes = {std::filesystem::file_size(file_), 0};
  } else if (!changes.empty()) {
    const std::string line = as_json(changes).dump() + "\n";
    append_to_file(journal_, line);
    sizes->journal += line.size();
  }
  sizes_ = sizes;
}

}  // namespace warpseal
