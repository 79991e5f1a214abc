#include "daemon/host/host_port.h"

#include <spdlog/spdlog.h>

#include <fstream>

#include "common/refusal.h"
#include "common/text.h"

namespace warpseal::host {
namespace {

using Change = Netlink::Change;

// The same after a crash, so that the rules left behind are found again.
uint32_t table_for(const std::string& name) {
  uint32_t hash = 0;
  for (const char c : name) hash = hash * 31 + static_cast<uint8_t>(c);
  return 1'000'000 + hash % 1'000'000;
}

// Of a port that serves both sides, where an address from Linux belongs on the cipher side.
std::optional<Vlan> vlan_for(const Address& address, const Topology::PortInfo& port) {
  if (!port.has_both_roles) return std::nullopt;
  return std::ranges::max_element(port.interfaces, {},
                                  [&](const Interface& interface) {
                                    return std::pair(port.shares_with_host(interface),
                                                     interface.link.reaches(address));
                                  })
      ->link.vlan;
}

}  // namespace

HostPort::HostPort(Gateway& gateway, PortId port)
    : name_(gateway.host_queues(port)->interface),
      gateway_(gateway),
      port_(port),
      tap_(name_, gateway.port(port), *gateway.host_queues(port), gateway.pool()),
      netlink_(tap_.index(), table_for(name_)) {
  reconcile();
  tick();
  spdlog::info("{} port: host interface {}, routing table {}", gateway.port_name(port), name_,
               table_for(name_));
}

HostPort::~HostPort() {
  try {
    while (!shared_.empty()) unshare(Prefix(*shared_.begin()));
  } catch (const std::exception& error) {
    spdlog::warn("{}: {}", name_, error.what());
  }
}

void HostPort::tick() {
  const bool linux_changed = netlink_.has_anything_changed();
  // To make it again would not do: keepalived and others do not follow an interface to its new
  // index.
  if (linux_changed && tap_.is_removed()) {
    throw std::runtime_error(
        fmt::format("the {} port's host interface {} was removed; restart warpseald to create it",
                    gateway_.port_name(port_), name_));
  }
  try {
    tap_.mirror_port();
    if (linux_changed || reconciled_.lock() != gateway_.snapshot()->topology) reconcile();
  } catch (const std::exception& error) {
    spdlog::warn("{}: {}", name_, error.what());
  }
}

std::set<Prefix> HostPort::own_addresses() const {
  std::set<Prefix> all;
  const auto topology = gateway_.snapshot()->topology;
  const Topology::PortInfo& port = topology->ports()[port_];
  for (const Interface& interface : port.interfaces) {
    for (const Prefix& own : interface.link.addresses) {
      if (!own.address.is_link_local() && port.shares_with_host(interface)) all.insert(own);
    }
  }
  return all;
}

void HostPort::unshare(const Prefix& address) {
  shared_.erase(address);
  from_linux_.erase(address);
  netlink_.change_rule(Change::kRemove, address.address);
  netlink_.change_address(Change::kRemove, address);
}

void HostPort::reconcile() {
  reconciled_ = gateway_.snapshot()->topology;
  const std::set<Prefix> before = own_addresses();
  for (const Prefix& address : std::set(shared_)) {
    if (!before.contains(address)) unshare(address);
  }
  const std::set<Prefix> in_linux = netlink_.addresses();
  follow_linux(in_linux);
  for (const Prefix& address : own_addresses()) {
    if (!in_linux.contains(address)) netlink_.change_address(Change::kAdd, address);
    netlink_.add_default_route(address.address.is_ipv6);
    shared_.insert(address);
    netlink_.change_rule(Change::kAdd, address.address);
  }
}

void HostPort::follow_linux(const std::set<Prefix>& in_linux) {
  const auto attempt = [&](const Prefix& address, std::string_view verb, const auto& change) {
    try {
      gateway_.change_network(port_, change);
      spdlog::info("{} port: {} {} to match {}", gateway_.port_name(port_), verb,
                   to_string(address), name_);
      return true;
    } catch (const Refusal& refusal) {
      spdlog::warn("{}: cannot update {} on the port: {}", name_, to_string(address),
                   refusal.what());
      return false;
    }
  };
  for (const Prefix& address : std::set(from_linux_)) {
    if (in_linux.contains(address)) continue;
    attempt(address, "removed", [&](Network& network) { network.remove_address(address.address); });
    unshare(address);
  }
  std::erase_if(refused_, [&](const Prefix& address) { return !in_linux.contains(address); });
  const std::set<Prefix> own = own_addresses();
  for (const Prefix& address : in_linux) {
    if (own.contains(address) || refused_.contains(address)) continue;
    const auto vlan = vlan_for(address.address, gateway_.snapshot()->topology->ports()[port_]);
    const bool taken =
        attempt(address, "added", [&](Network& network) { network.add_address(address, vlan); });
    (taken ? from_linux_ : refused_).insert(address);
  }
}

void keep_linux_off(const PortConfig& port) {
  for (const std::string& device : port.devices()) {
    const auto name = argument_of(device, "iface");
    if (!name || linux_interfaces_of(device).empty()) continue;
    // An interface without an address fails every reverse-path check.
    for (const char* pattern : {"ipv4/conf/{}/rp_filter", "ipv6/conf/{}/disable_ipv6"}) {
      const std::string path = "/proc/sys/net/" + fmt::format(fmt::runtime(pattern), *name);
      if (std::filesystem::exists(path) && !(std::ofstream(path) << "1" << std::flush)) {
        spdlog::warn("cannot set {} to 1; do so, or Linux also uses the interface",
                     printable(path));
      }
    }
  }
}

}  // namespace warpseal::host
