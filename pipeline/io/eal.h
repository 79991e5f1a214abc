#pragma once

#include <string>
#include <vector>

namespace warpseal {

struct EalSettings {
  std::vector<std::string> devices;
  std::vector<std::string> extra_arguments;
  bool hugepages = false;
  size_t heap_megabytes = 256;  // without hugepages: for tables and rings, not packets
};

// DPDK's environment. A process starts it once; it outlives every other DPDK object. DPDK's own
// messages go to spdlog, and the calling thread keeps its CPU affinity.
class Eal {
 public:
  explicit Eal(const EalSettings& settings);
  ~Eal();
  Eal(const Eal&) = delete;
  Eal& operator=(const Eal&) = delete;

 private:
  bool has_memif_server_;
};

// Gives the calling thread a mempool cache of its own while it lives.
class DpdkThread {
 public:
  DpdkThread();
  ~DpdkThread();
  DpdkThread(const DpdkThread&) = delete;
  DpdkThread& operator=(const DpdkThread&) = delete;
};

}  // namespace warpseal
