#include "daemon/host/tunnel_interfaces.h"

#include <net/if.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <utility>

#include "common/text.h"
#include "pipeline/ipsec/random.h"

namespace warpseal::host {
namespace {

constexpr std::chrono::milliseconds kInterfaceCheckInterval{100};
constexpr std::chrono::milliseconds kTimeForInterfaces{20};
constexpr std::chrono::milliseconds kTimeForInterfacesAtReload{500};
constexpr std::chrono::seconds kRetryInterval{1};

void raise_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// No inner packet is longer than its cipher port's MTU, unless IPv6 needs it to be.
size_t max_packet_bytes(const Gateway& gateway) {
  size_t most = 0;
  for (size_t id = 0; id < gateway.port_count(); ++id) {
    most = std::max<size_t>(most, gateway.port(id).configured_mtu());
  }
  return most;
}

bool has_link(const Gateway& gateway, const Address& local) {
  const auto topology = gateway.snapshot()->topology;
  const Interface* owner = topology->vrf(VrfId::kCipher).owner_of(local);
  return owner != nullptr && gateway.port(owner->port).is_link_up();
}

std::string describe(const Tunnel& tunnel, const std::exception& error) {
  return fmt::format("tunnel \"{}\": interface {}: {}", printable(tunnel.spec.name),
                     tunnel.spec.interface->name, error.what());
}

}  // namespace

TunnelInterfaces::TunnelInterfaces(Gateway& gateway) : gateway_(gateway) {
  follow_tunnels();
  for (const Tunnel* tunnel : tunnels_->route_based()) {
    try {
      update(*tunnel, devices_.at(tunnel->identity));
    } catch (const std::exception& error) {
      remove_all();
      throw std::runtime_error(describe(*tunnel, error));
    }
  }
}

TunnelInterfaces::~TunnelInterfaces() {
  remove_all();
}

void TunnelInterfaces::remove_all() {
  std::vector<uint64_t> all;
  for (const auto& [tunnel, device] : devices_) all.push_back(tunnel);
  remove(all);
}

// Linux takes tens of milliseconds to delete a device, and no longer for a whole group.
void TunnelInterfaces::remove(std::span<const uint64_t> tunnels) {
  if (tunnels.empty()) return;
  has_changed_ = true;
  const auto group = static_cast<uint32_t>(1U << 30 | random_number() >> 34);
  try {
    bool has_any = false;
    for (const uint64_t tunnel : tunnels) {
      relay_->remove(tunnel);
      const Device& device = devices_.at(tunnel);
      if (device.tun != nullptr) set_link(device, IFLA_GROUP, group);
      has_any |= device.tun != nullptr;
    }
    nlmsghdr& request = requests_.begin(RTM_DELLINK, NLM_F_ACK);
    add_header<ifinfomsg>(request);
    mnl_attr_put_u32(&request, IFLA_GROUP, group);
    if (has_any) requests_.talk(request, "delete the tunnels' interfaces");
  } catch (const std::exception& error) {
    spdlog::debug("{}; they end one by one", error.what());
  }
  for (const uint64_t tunnel : tunnels) {
    relay_->remove(tunnel);
    devices_.erase(tunnel);
  }
}

void TunnelInterfaces::follow_tunnels() {
  tunnels_ = gateway_.snapshot()->tunnels;
  std::vector<uint64_t> gone;
  for (const auto& [identity, device] : devices_) {
    const Tunnel* tunnel = tunnels_->with_identity(identity);
    // A device's routes and sockets must not pass to another tenant.
    if (tunnel == nullptr || !tunnel->spec.interface ||
        tunnel->spec.interface->name != device.name || tunnel->spec.vrf != device.vrf) {
      gone.push_back(identity);
    }
  }
  remove(gone);
  for (const Tunnel* tunnel : tunnels_->route_based()) {
    const TunnelSpec& spec = tunnel->spec;
    devices_.try_emplace(tunnel->identity, Device{spec.interface->name, spec.vrf});
  }
  next_check_ = {};
  next_ = 0;
  if (devices_.empty()) {
    relay_.reset();
    events_.reset();
    gateway_.tunnel_queues().to_host.clear();
  } else if (!relay_) {
    raise_file_limit();
    events_.emplace(
        std::initializer_list<int>{RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR});
    relay_.emplace(gateway_.tunnel_queues(), gateway_.pool(), max_packet_bytes(gateway_));
  }
}

// Linux drops the IPv6 addresses of a device that is set down, or that joins a VRF.
void TunnelInterfaces::follow_linux() {
  std::set<unsigned> changed;
  const auto note = [&](const nlmsghdr& message) {
    if (message.nlmsg_type == RTM_DELLINK) changed.insert(header_of<ifinfomsg>(message).ifi_index);
    if (message.nlmsg_type == RTM_DELADDR) changed.insert(header_of<ifaddrmsg>(message).ifa_index);
  };
  bool has_missed = false;
  for (size_t i = 0; i < 4 * limits::kTunnelInterfaces; ++i) {
    const auto outcome = events_->read(note);
    if (outcome == NetlinkSocket::Read::kNothing) break;
    has_missed |= outcome == NetlinkSocket::Read::kOverrun;
  }
  for (auto& [tunnel, device] : devices_) {
    if (device.tun == nullptr || !(has_missed || changed.contains(device.tun->index()))) continue;
    device.may_lack_addresses = true;
    if (std::array<char, IF_NAMESIZE> name{};
        if_indextoname(device.tun->index(), name.data()) != nullptr)
      continue;
    spdlog::warn("the interface {} was removed, and is created again", device.name);
    relay_->remove(tunnel);
    device = {device.name, device.vrf};
    has_changed_ = true;
  }
}

void TunnelInterfaces::set_link(const Device& device, uint16_t attribute, uint32_t value,
                                bool sets_up) {
  nlmsghdr& request = requests_.begin(RTM_SETLINK, NLM_F_ACK);
  auto& link = add_header<ifinfomsg>(request);
  link.ifi_index = static_cast<int>(device.tun->index());
  link.ifi_flags = link.ifi_change = sets_up ? IFF_UP : 0;
  mnl_attr_put_u32(&request, attribute, value);
  requests_.talk(request, "set it up");
}

bool TunnelInterfaces::has_master(const Device& device) {
  nlmsghdr& request = requests_.begin(RTM_GETLINK, NLM_F_ACK);
  add_header<ifinfomsg>(request).ifi_index = static_cast<int>(device.tun->index());
  bool has_one = false;
  requests_.talk(request, "read it", [&](const nlmsghdr& reply) {
    for_each_attribute<ifinfomsg>(
        reply, [&](uint16_t type, ConstBytes /*payload*/) { has_one |= type == IFLA_MASTER; });
  });
  return has_one;
}

// With one address on two devices, Linux could answer one tenant's peer through the other device.
void TunnelInterfaces::check_isolation(const Tunnel& tunnel, Device& device) {
  const std::vector<Prefix>& addresses = tunnel.spec.interface->addresses;
  const auto shared = std::ranges::find_if(addresses, [&](const Prefix& own) {
    return !own.address.is_link_local() && tunnels_->is_in_several_vrfs(own.address);
  });
  const bool is_isolated =
      !is_tenant(device.vrf) || shared == addresses.end() || has_master(device);
  device.tun->may_relay = is_isolated;
  if (std::exchange(device.has_warned_of_vrf, !is_isolated) || is_isolated) return;
  spdlog::warn(
      "tunnel \"{0}\": another VRF has {1} too, so Linux cannot use the tunnel until its interface "
      "is in a VRF device; run: ip link set {2} master VRF",
      printable(tunnel.spec.name), to_string(shared->address), device.name);
}

void TunnelInterfaces::update(const Tunnel& tunnel, Device& device) {
  if (device.tun == nullptr) {
    auto tun = std::make_shared<const Tun>(device.name);
    relay_->add(tunnel.identity, tun);
    device.tun = std::move(tun);
    has_changed_ = true;
  }
  check_isolation(tunnel, device);
  const std::vector<Prefix>& addresses = tunnel.spec.interface->addresses;
  const TunnelReport report = gateway_.supervisor().report_page(tunnel.index, 1).tunnels.at(0);
  // While it is down, the MTU only has to suit its addresses.
  const uint16_t inner_mtu = report.inner_mtu != 0 ? report.inner_mtu
                             : device.mtu != 0     ? device.mtu
                                                   : limits::kMinIpv6Mtu;
  const bool has_ipv6 = share_a_version(addresses, std::array{kAllIpv6});
  const uint16_t mtu = std::max(inner_mtu, has_ipv6 ? limits::kMinIpv6Mtu : uint16_t{0});
  if (mtu != device.mtu) set_link(device, IFLA_MTU, mtu, device.mtu == 0);
  device.mtu = mtu;

  if (device.may_lack_addresses || device.addresses != addresses) {
    for (const Prefix& address : std::exchange(device.addresses, addresses)) {
      if (std::ranges::count(addresses, address) == 0)
        requests_.change_address(false, device.tun->index(), address);
    }
    device.may_lack_addresses = true;
    for (const Prefix& address : addresses)
      requests_.change_address(true, device.tun->index(), address);
    device.may_lack_addresses = false;
  }
  const bool can_send = report.is_up && has_link(gateway_, tunnel.spec.local);
  if (can_send != device.has_carrier) device.tun->set_carrier(can_send);
  device.has_carrier = can_send;
}

bool TunnelInterfaces::tick(Instant now) {
  const bool is_reloaded = gateway_.snapshot()->tunnels != tunnels_;
  if (is_reloaded) follow_tunnels();
  if (devices_.empty() || now < next_check_) return std::exchange(has_changed_, false);
  follow_linux();
  // After a reload that adds many, a tick makes only some.
  const auto tunnels = tunnels_->route_based();
  for (const Instant end =
           Clock::now() + (is_reloaded ? kTimeForInterfacesAtReload : kTimeForInterfaces);
       next_ < tunnels.size() && Clock::now() < end; ++next_) {
    const Tunnel& tunnel = *tunnels[next_];
    Device& device = devices_.at(tunnel.identity);
    if (now < device.next_try) continue;
    try {
      update(tunnel, device);
      device.trouble.clear();
    } catch (const std::exception& error) {
      device.next_try = now + kRetryInterval;
      if (std::exchange(device.trouble, error.what()) != error.what())
        spdlog::error("{}", describe(tunnel, error));
    }
  }
  if (next_ >= tunnels.size()) next_ = 0;
  next_check_ = next_ == 0 ? now + kInterfaceCheckInterval : now;
  return std::exchange(has_changed_, false);
}

void TunnelInterfaces::list_in(LinuxInterfaces& interfaces) const {
  interfaces.tunnels.clear();
  for (const auto& [tunnel, device] : devices_) {
    if (device.tun != nullptr) interfaces.tunnels[device.tun->index()] = {tunnel, device.vrf};
  }
}

}  // namespace warpseal::host
