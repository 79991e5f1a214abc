#include "pipeline/io/linux_link.h"

#include <fmt/format.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include "common/text.h"
#include "pipeline/io/checksum_offload.h"

namespace warpseal {
namespace {

constexpr uint32_t kMaxLinkHeaderBytes = ethernet::kHeaderBytes + 2 * ethernet::kTagBytes;

}  // namespace

LinuxLink::LinuxLink(std::string_view device, bool is_af_packet, uint16_t tag_bytes)
    : uses_(linux_interfaces_of(device)), tag_bytes_(tag_bytes) {
  for (const InterfaceUse& use : uses_) {
    interfaces_.emplace_back(use.name);
    receives_ |= use.receives;
  }
  if (is_af_packet) sockets_ = PacketSocket::find_all(interfaces_.front().index(), device);
}

LinkState LinuxLink::read() {
  LinkState state{.interface = interfaces_.front().name()};
  uint32_t receive_mtu = 0;
  for (size_t i = 0; i < uses_.size(); ++i) {
    const auto [status, mtu] = interfaces_[i].read();
    if (status > state.status) {
      state.status = status;
      state.interface = uses_[i].name;
    }
    if (uses_[i].receives) receive_mtu = std::max<uint32_t>(receive_mtu, mtu);
    if (uses_[i].transmits && mtu - tag_bytes_ < state.mtu) {
      state.mtu = static_cast<uint16_t>(std::max(mtu - tag_bytes_, 0));
      state.mtu_cause = fmt::format("{} has MTU {}", printable(uses_[i].name), mtu);
      if (tag_bytes_ != 0) state.mtu_cause += fmt::format(", and VLAN tags take {}", tag_bytes_);
    }
  }
  max_received_bytes_.store(receive_mtu + kMaxLinkHeaderBytes, std::memory_order_relaxed);
  for (const PacketSocket& socket : sockets_) {
    if (!socket.is_bound()) state.status = LinkState::kRemoved;
    if (socket.max_frame_bytes() < state.mtu + kMaxLinkHeaderBytes) {
      state.mtu = static_cast<uint16_t>(socket.max_frame_bytes() - kMaxLinkHeaderBytes);
      state.mtu_cause = "the device's framesz holds no more";
    }
  }
  return state;
}

void LinuxLink::finish_offloads(Burst frames) {
  if (!receives_) return;  // a capture file is taken as it is
  const uint32_t max_bytes = max_received_bytes_.load(std::memory_order_relaxed);
  for (rte_mbuf* frame : frames) {
    if (frame->pkt_len > max_bytes) oversized_.fetch_add(1, std::memory_order_relaxed);
    if (frame->nb_segs == 1) finish_offloaded_checksum(frame_of(frame));
  }
}

// Without a protocol, the socket itself receives nothing.
void LinuxLink::widen_filter(bool is_promiscuous) {
  if (!receives_) return;
  const uint16_t mode = is_promiscuous ? PACKET_MR_PROMISC : PACKET_MR_ALLMULTI;
  memberships_.emplace(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0),
                       "cannot make a packet socket");
  for (const LinuxInterface& interface : interfaces_) {
    const packet_mreq request{static_cast<int>(interface.index()), mode, 0, {}};
    if (setsockopt(memberships_->get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request,
                   sizeof request) != 0) {
      throw std::system_error(errno, std::generic_category(),
                              "cannot widen the filter of " + printable(interface.name()));
    }
  }
}

void LinuxLink::discard_stalled_frames(bool is_link_up) {
  for (PacketSocket& socket : sockets_) {
    unsent_ += is_link_up ? socket.discard_stalled() : socket.discard_waiting();
    missed_ += socket.take_missed();  // before Linux's 32 bits can wrap
  }
}

uint64_t LinuxLink::missed() {
  for (const PacketSocket& socket : sockets_) missed_ += socket.take_missed();
  return missed_;
}

void LinuxLink::reset_missed() {
  missed();
  missed_ = 0;
}

}  // namespace warpseal
