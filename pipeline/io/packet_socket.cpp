#include "pipeline/io/packet_socket.h"

#include <fmt/format.h>
#include <linux/if_packet.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <atomic>
#include <fstream>

#include "common/device_arguments.h"
#include "pipeline/io/descriptors.h"

namespace warpseal {
namespace {

constexpr size_t kSlotHeaderBytes = TPACKET2_HDRLEN - sizeof(sockaddr_ll);
// The driver sets PACKET_LOSS, so Linux skips a frame that is too long.
constexpr uint32_t kDiscardedLength = INT32_MAX;

// 0 for anything but a packet socket.
int interface_of(int descriptor) {
  sockaddr_ll address{};
  socklen_t size = sizeof(address);
  const bool is_socket = getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size) == 0;
  return is_socket && address.sll_family == AF_PACKET ? address.sll_ifindex : 0;
}

// Empty if the socket has no rings.
Bytes mapping_of(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return {};
  const std::string name = fmt::format(" socket:[{}]", status.st_ino);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with(name)) continue;
    size_t dash = 0;
    const uintptr_t first = std::stoull(line, &dash, 16);
    const uintptr_t end = std::stoull(line.substr(dash + 1), nullptr, 16);
    return {reinterpret_cast<uint8_t*>(first), end - first};
  }
  return {};
}

}  // namespace

std::vector<PacketSocket> PacketSocket::find_all(unsigned interface, std::string_view device) {
  const size_t slot_bytes = std::stoul(argument_of(device, "framesz").value_or("2048"));
  const size_t slots = std::stoul(argument_of(device, "framecnt").value_or("512"));
  std::vector<PacketSocket> sockets;
  for (const int descriptor : open_descriptors()) {
    // libpcap's sockets have a receive ring only, and do not set this.
    int skips_bad_frames = 0;
    socklen_t size = sizeof(skips_bad_frames);
    if (interface_of(descriptor) != static_cast<int>(interface) ||
        getsockopt(descriptor, SOL_PACKET, PACKET_LOSS, &skips_bad_frames, &size) != 0 ||
        skips_bad_frames == 0) {
      continue;
    }
    const Bytes rings = mapping_of(descriptor);
    const size_t ring_bytes = rings.size() / 2;
    if (slots * slot_bytes > ring_bytes) continue;
    sockets.push_back({descriptor, rings.data() + ring_bytes, slot_bytes, slots});
  }
  return sockets;
}

size_t PacketSocket::max_frame_bytes() const {
  return slot_bytes_ - kSlotHeaderBytes;
}

bool PacketSocket::is_bound() const {
  return interface_of(descriptor_) > 0;
}

uint64_t PacketSocket::take_missed() const {
  tpacket_stats counts{};
  socklen_t size = sizeof(counts);
  return getsockopt(descriptor_, SOL_PACKET, PACKET_STATISTICS, &counts, &size) == 0
             ? counts.tp_drops
             : 0;
}

size_t PacketSocket::hash_of(size_t slot) const {
  constexpr size_t kHashedBytes = 64;  // the headers, which have an ID or a sequence number
  uint8_t* start = ring_ + slot * slot_bytes_;
  auto& header = *reinterpret_cast<tpacket2_hdr*>(start);
  const uint32_t status = std::atomic_ref(header.tp_status).load(std::memory_order_acquire);
  const uint32_t length = std::atomic_ref(header.tp_len).load(std::memory_order_relaxed);
  if (status != TP_STATUS_SEND_REQUEST || length == kDiscardedLength) return 0;
  const std::string_view headers(reinterpret_cast<const char*>(start + kSlotHeaderBytes),
                                 std::min<size_t>(length, kHashedBytes));
  return std::hash<std::string_view>()(headers) | 1;
}

size_t PacketSocket::discard_waiting() {
  size_t count = 0;
  for (size_t slot = 0; slot < waiting_.size(); ++slot) {
    waiting_[slot] = 0;
    if (hash_of(slot) == 0) continue;
    auto& header = *reinterpret_cast<tpacket2_hdr*>(ring_ + slot * slot_bytes_);
    std::atomic_ref(header.tp_len).store(kDiscardedLength, std::memory_order_relaxed);
    ++count;
  }
  // An interface that goes down leaves an error, which would fail the first frame after it is back.
  int error = 0;
  socklen_t size = sizeof(error);
  getsockopt(descriptor_, SOL_SOCKET, SO_ERROR, &error, &size);
  return count;
}

size_t PacketSocket::discard_stalled() {
  bool any_stayed = false;
  bool any_left = false;
  bool any_waits = false;
  for (size_t slot = 0; slot < waiting_.size(); ++slot) {
    const size_t hash = hash_of(slot);
    if (waiting_[slot] != 0) (waiting_[slot] == hash ? any_stayed : any_left) = true;
    any_waits |= hash != 0;
    waiting_[slot] = hash;
  }
  const size_t discarded = any_stayed && !any_left ? discard_waiting() : 0;
  // The driver tries again only when it has another frame.
  if (any_waits) send(descriptor_, nullptr, 0, MSG_DONTWAIT);
  return discarded;
}

}  // namespace warpseal
