#include "daemon/host/tap.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <utility>

namespace warpseal::host {
namespace {

constexpr int kPollMilliseconds = 1;  // a lane cannot afford to wake the thread

// Returns the name that Linux gave it.
std::string set_up(int device, const std::string& name, const Port& port) {
  const FileDescriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0),
                               "cannot make a socket");
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  const auto call = [&](int descriptor, unsigned long command) {
    if (ioctl(descriptor, command, &request) == 0) return;
    throw std::runtime_error(fmt::format(
        "cannot set up the host interface {}: {}; {}", name, std::generic_category().message(errno),
        errno == EPERM ? "the daemon needs CAP_NET_ADMIN"
                       : "choose a name that nothing else uses, or change host_interface"));
  };
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  call(device, TUNSETIFF);
  request.ifr_hwaddr.sa_family = ARPHRD_ETHER;
  store_native(reinterpret_cast<uint8_t*>(request.ifr_hwaddr.sa_data), port.mac());
  call(control.get(), SIOCSIFHWADDR);
  request.ifr_mtu = port.mtu();
  call(control.get(), SIOCSIFMTU);
  request.ifr_flags = IFF_UP | IFF_NOARP | IFF_MULTICAST;
  call(control.get(), SIOCSIFFLAGS);
  return request.ifr_name;
}

}  // namespace

Tap::Tap(const std::string& name, const Port& port, const HostQueues& queues,
         const PacketPool& pool)
    : port_(port),
      queues_(queues),
      pool_(pool),
      max_frame_bytes_(ethernet::kHeaderBytes + port.configured_mtu()),
      device_("/dev/net/tun", O_RDWR | O_NONBLOCK),
      interface_(set_up(device_.get(), name, port)),
      mtu_(port.mtu()),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Tap::mirror_port() {
  if (std::exchange(has_carrier_, port_.is_link_up()) != port_.is_link_up()) {
    int carrier = has_carrier_ ? 1 : 0;
    if (ioctl(device_.get(), TUNSETCARRIER, &carrier) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot set the carrier");
    }
  }
  if (std::exchange(mtu_, port_.mtu()) == port_.mtu()) return;
  const FileDescriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0),
                               "cannot make a socket");
  ifreq request{};
  request.ifr_mtu = mtu_;
  if (if_indextoname(index(), request.ifr_name) == nullptr ||
      ioctl(control.get(), SIOCSIFMTU, &request) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot set the MTU");
  }
}

void Tap::run(const std::stop_token& stop) const {
  pthread_setname_np(pthread_self(), "host-port");
  while (!stop.stop_requested()) {
    pollfd watched{queues_.from_host.is_full() ? -1 : device_.get(), POLLIN, 0};
    poll(&watched, 1, kPollMilliseconds);
    // A device that has been deleted is always ready.
    if ((watched.revents & POLLERR) != 0) poll(nullptr, 0, kPollMilliseconds);
    if ((watched.revents & POLLIN) != 0) read_frames();
    for (size_t i = 0; i < limits::kHostQueuePackets; ++i) {
      rte_mbuf* packet = queues_.to_host.take();
      if (packet == nullptr) break;
      // Linux counts what it refuses.
      [[maybe_unused]] const ssize_t written =
          write(device_.get(), frame_of(packet).data(), packet->data_len);
      rte_pktmbuf_free(packet);
    }
  }
}

void Tap::read_frames() const {
  for (size_t i = 0; i < limits::kBurst && !queues_.from_host.is_full(); ++i) {
    rte_mbuf* packet = pool_.allocate(max_frame_bytes_);
    if (packet == nullptr) {
      poll(nullptr, 0, kPollMilliseconds);
      return;
    }
    const ssize_t size = read(device_.get(), frame_of(packet).data(), max_frame_bytes_);
    if (size > 0)
      set_frame(packet, frame_of(packet).first(std::min<size_t>(size, max_frame_bytes_)));
    if (size <= 0 || !queues_.from_host.put(packet)) return rte_pktmbuf_free(packet);
  }
}

}  // namespace warpseal::host
