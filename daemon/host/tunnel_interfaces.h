#pragma once

#include "daemon/host/linux_paths.h"
#include "daemon/host/tun.h"

namespace warpseal::host {

// Gives Linux a TUN device for each route-based tunnel, with the tunnel's addresses and MTU, and a
// carrier while the tunnel can send. It runs on the thread that changes the gateway.
class TunnelInterfaces {
 public:
  // Throws if a device cannot be made. After a reload, that is logged and tried again.
  explicit TunnelInterfaces(Gateway& gateway);
  ~TunnelInterfaces();
  TunnelInterfaces(const TunnelInterfaces&) = delete;
  TunnelInterfaces& operator=(const TunnelInterfaces&) = delete;

  // Says whether the devices have changed. Call it by next_tick() at the latest.
  bool tick(Instant now);
  Instant next_tick() const { return devices_.empty() ? Instant::max() : next_check_; }
  void list_in(LinuxInterfaces& interfaces) const;

 private:
  struct Device {
    std::string name;
    VrfId vrf;
    std::shared_ptr<const Tun> tun = {};  // null while it cannot be made
    std::vector<Prefix> addresses = {};   // these three as Linux has been told
    uint16_t mtu = 0;
    bool has_carrier = false;
    bool may_lack_addresses = true;
    bool has_warned_of_vrf = false;
    std::string trouble = {};  // that has been logged
    Instant next_try = {};
  };

  void follow_tunnels();
  void follow_linux();
  void update(const Tunnel& tunnel, Device& device);
  bool has_master(const Device& device);
  void check_isolation(const Tunnel& tunnel, Device& device);
  void set_link(const Device& device, uint16_t attribute, uint32_t value, bool sets_up = false);
  void remove(std::span<const uint64_t> tunnels);
  void remove_all();

  Gateway& gateway_;
  std::shared_ptr<const TunnelTable> tunnels_;
  NetlinkSocket requests_;
  std::optional<NetlinkSocket> events_;  // these two only while there are devices
  std::map<uint64_t, Device> devices_;   // by the tunnel's identity
  std::optional<TunRelay> relay_;
  Instant next_check_;
  size_t next_ = 0;  // among the route-based tunnels
  bool has_changed_ = false;
};

}  // namespace warpseal::host
