// What stands before the IP header in a capture's frames.
#pragma once

#include <algorithm>
#include <optional>
#include <variant>
#include <vector>

#include "common/bytes.h"
#include "common/time.h"
#include "tools/cli/pcap/frame_counts.h"

namespace warpseal::cli {

enum class Framing : uint8_t { kEthernet, kLinuxCooked, kLinuxCooked2, kRawIp };

// By the number that capture files give it.
std::optional<Framing> framing_of(uint32_t link_type);

struct Frame {
  // `length` is what it had on the wire, with its FCS.
  static Frame captured(std::chrono::nanoseconds time, std::optional<Framing> framing,
                        ConstBytes bytes, size_t length, size_t fcs_bytes) {
    length = std::max(length, bytes.size());
    length -= std::min(length, fcs_bytes);
    return {time, framing, bytes.first(std::min(length, bytes.size())), bytes.size() < length};
  }

  std::chrono::nanoseconds time;   // since 1970
  std::optional<Framing> framing;  // none: one that cannot be read
  ConstBytes bytes;
  bool is_cut_short;
};

struct IpInFrame {
  ConstBytes link_header;  // with its tags and labels
  ConstBytes ip;           // without the frame's padding
};

std::variant<IpInFrame, Skip> find_ip(const Frame& frame);
// If it holds IP, the same in `room` behind a blank header of that framing.
Frame reframe(const Frame& frame, Framing framing, std::vector<uint8_t>& room);

// Has a header from find_ip() announce this version.
void set_ip_version(Framing framing, Bytes link_header, bool is_ipv6);

// The length of the packet that `data` begins with, or 0. A capture from a host shows packets
// before its NIC has filled in their checksums and lengths, so this asks for neither.
size_t captured_ip_length(ConstBytes data, bool is_ipv6);

}  // namespace warpseal::cli
