// What must survive a restart, and the folder that holds it. docs/architecture.md has the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/bytes.h"
#include "common/file.h"
#include "pipeline/ipsec/sa.h"

namespace warpseal {

struct State {
  using Counters = std::map<std::string, uint64_t>;

  bool empty() const { return iv_mark == 0 && outbound.empty() && inbound.empty(); }
  // Takes the higher of each pair of counters.
  void raise_to(const State& other);

  uint64_t iv_mark = 0;  // no IV above it has been used
  // By sa_fingerprint(). SAs that have left the config stay, in case they return.
  Counters outbound;  // no sequence number above this has been sent
  Counters inbound;   // the highest sequence number accepted

  bool operator==(const State&) const = default;
};

// Names an SA without revealing its key, and whatever its tunnel is called.
std::string sa_fingerprint(Spi spi, ConstBytes key);

// Creates the folder if need be, and keeps other daemons out of it. Every method throws.
class StateStore {
 public:
  explicit StateStore(const std::filesystem::path& folder);

  // Empty if nothing was saved yet.
  State load() const;
  // For a clean stop. It leaves one file, in a format that every release reads.
  void save(const State& state);
  // Raises `whole` to the changes, and saves it at a cost that follows the changes. If the folder
  // or its files have been replaced, it locks the new folder and takes in what that holds.
  void update(State& whole, const State& changes);

 private:
  void lock();
  bool holds_lock() const;
  void write_whole(const State& state, uint64_t version) const;

  std::filesystem::path folder_;
  std::filesystem::path file_;
  std::filesystem::path journal_;
  std::unique_ptr<FileDescriptor> lock_;
  State adopted_;           // what was in folders that replaced the first
  bool is_in_use_ = false;  // there has been something to update
  // How the last update left the files. Nothing, if it failed.
  struct Sizes {
    size_t file;
    size_t journal;
  };
  std::optional<Sizes> sizes_;
};

}  // namespace warpseal
