// What must survive a restart, and the folder that holds it. docs/architecture.md has the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "common/bytes.h"
#include "common/file.h"
#include "pipeline/ipsec/sa.h"

namespace warpseal {

struct State {
  uint64_t iv_mark = 0;  // no IV above it has been used
  // By sa_fingerprint(). SAs that have left the config stay, in case they return.
  std::map<std::string, uint64_t> outbound;  // no sequence number above this has been sent
  std::map<std::string, uint64_t> inbound;   // the highest sequence number accepted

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
  void save(const State& state) const;

 private:
  std::filesystem::path file_;
  FileDescriptor lock_;
};

}  // namespace warpseal
