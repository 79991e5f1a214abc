#pragma once

#include <string>
#include <vector>

#include "common/bytes.h"
#include "tools/cli/pcap/output_file.h"

namespace warpseal::cli {

// Ethernet frames in pcapng (draft-ietf-opsawg-pcapng), which libpcap cannot write, nor DPDK
// without ports of its own. Every method throws.
class PcapngWriter {
 public:
  struct Frame {
    uint32_t interface;
    bool was_sent;
    uint64_t nanoseconds;
    uint32_t length;
    std::vector<uint8_t> kept;
  };

  PcapngWriter(const std::string& path, const std::vector<std::string>& interfaces);

  void write(const Frame& frame);
  void flush();

 private:
  void write_block(uint32_t type, std::string_view body);

  OutputFile file_;
};

}  // namespace warpseal::cli
