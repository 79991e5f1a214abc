#include "daemon/host/tun.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace warpseal::host {
namespace {

constexpr int kTunPollMilliseconds = 1;  // a lane cannot afford to wake the thread
constexpr size_t kPacketsPerTurn = 16;

}  // namespace

Tun::Tun(const std::string& name) : device_("/dev/net/tun", O_RDWR | O_NONBLOCK) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = static_cast<int16_t>(IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL);
  if (ioctl(device_.get(), TUNSETIFF, &request) != 0) {
    throw std::runtime_error(fmt::format("cannot create it: {}; {}",
                                         std::generic_category().message(errno),
                                         errno == EPERM ? "the daemon needs CAP_NET_ADMIN"
                                                        : "choose a name that nothing else uses"));
  }
  index_ = if_nametoindex(name.c_str());
  set_carrier(false);
}

void Tun::set_carrier(bool has_carrier) const {
  int carrier = has_carrier ? 1 : 0;
  if (ioctl(device_.get(), TUNSETCARRIER, &carrier) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot set the carrier");
  }
}

TunRelay::TunRelay(const HostQueues& queues, const PacketPool& pool, size_t max_packet_bytes)
    : queues_(queues),
      pool_(pool),
      max_packet_bytes_(max_packet_bytes),
      readable_(epoll_create1(EPOLL_CLOEXEC), "cannot watch the tunnels' interfaces"),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void TunRelay::add(uint64_t tunnel, std::shared_ptr<const Tun> device) {
  const std::lock_guard lock(mutex_);
  epoll_event wanted{EPOLLIN, {.u64 = tunnel}};
  if (epoll_ctl(readable_.get(), EPOLL_CTL_ADD, device->descriptor(), &wanted) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot watch it");
  }
  devices_[tunnel] = std::move(device);
}

void TunRelay::remove(uint64_t tunnel) {
  const std::lock_guard lock(mutex_);
  const auto node = devices_.extract(tunnel);
  if (!node.empty())
    epoll_ctl(readable_.get(), EPOLL_CTL_DEL, node.mapped()->descriptor(), nullptr);
}

std::shared_ptr<const Tun> TunRelay::device_of(uint64_t tunnel) {
  const std::lock_guard lock(mutex_);
  const auto found = devices_.find(tunnel);
  return found != devices_.end() ? found->second : nullptr;
}

// It takes no more events than the queue has room for, and epoll deals them in turn.
void TunRelay::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "tunnel-hosts");
  std::array<epoll_event, limits::kHostQueuePackets / kPacketsPerTurn> events{};
  while (!stop.stop_requested()) {
    const auto turns = static_cast<int>(queues_.from_host.room() / kPacketsPerTurn);
    if (turns == 0) std::this_thread::sleep_for(std::chrono::milliseconds(kTunPollMilliseconds));
    const int ready =
        turns == 0 ? 0 : epoll_wait(readable_.get(), events.data(), turns, kTunPollMilliseconds);
    for (const epoll_event& event : std::span(events).first(std::max(ready, 0))) {
      const auto device = device_of(event.data.u64);
      if (device == nullptr) continue;
      read_packets(event.data.u64, *device);
      // A device that has been deleted is always ready.
      if ((event.events & EPOLLERR) != 0)
        epoll_ctl(readable_.get(), EPOLL_CTL_DEL, device->descriptor(), nullptr);
    }
    for (size_t i = 0; i < limits::kHostQueuePackets; ++i) {
      rte_mbuf* packet = queues_.to_host.take();
      if (packet == nullptr) break;
      if (const auto device = device_of(TunnelTag::of(packet));
          device != nullptr && device->may_relay) {
        const Bytes ip = ip_of(packet).bytes();
        // Linux counts what it refuses.
        [[maybe_unused]] const ssize_t written = write(device->descriptor(), ip.data(), ip.size());
      }
      rte_pktmbuf_free(packet);
    }
  }
}

void TunRelay::read_packets(uint64_t tunnel, const Tun& device) const {
  for (size_t i = 0; i < kPacketsPerTurn; ++i) {
    rte_mbuf* packet = pool_.allocate_ip(max_packet_bytes_);
    if (packet == nullptr)
      return std::this_thread::sleep_for(std::chrono::milliseconds(kTunPollMilliseconds));
    const Bytes room = ip_of(packet).bytes();
    const ssize_t size = read(device.descriptor(), room.data(), room.size());
    if (size > 0) set_ip(packet, room.first(std::min<size_t>(size, room.size())));
    TunnelTag::put(packet, tunnel);
    if (size <= 0 || !device.may_relay || !queues_.from_host.put(packet))
      return rte_pktmbuf_free(packet);
  }
}

}  // namespace warpseal::host
