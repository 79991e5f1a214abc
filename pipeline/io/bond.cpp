#include "pipeline/io/bond.h"

#include <rte_eth_bond.h>
#include <rte_eth_bond_8023ad.h>
#include <rte_version.h>

#include "common/text.h"

namespace warpseal {
namespace {

#if RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0)
using LacpState = struct rte_eth_bond_8023ad_member_info;
constexpr auto kReadLacpState = rte_eth_bond_8023ad_member_info;
constexpr auto kAddMember = rte_eth_bond_member_add;
constexpr auto kRemoveMember = rte_eth_bond_member_remove;
constexpr auto kListMembersWithLink = rte_eth_bond_active_members_get;
#else
using LacpState = struct rte_eth_bond_8023ad_slave_info;
constexpr auto kReadLacpState = rte_eth_bond_8023ad_slave_info;
constexpr auto kAddMember = rte_eth_bond_slave_add;
constexpr auto kRemoveMember = rte_eth_bond_slave_remove;
constexpr auto kListMembersWithLink = rte_eth_bond_active_slaves_get;
#endif

uint16_t create_bond(const std::string& name, BondMode mode, const Device& first) {
  // Other nodes may have no hugepages.
  const int node = rte_eth_dev_socket_id(first.id());
  const int id = rte_eth_bond_create(
      name.c_str(), mode == BondMode::kLacp ? BONDING_MODE_8023AD : BONDING_MODE_ACTIVE_BACKUP,
      node >= 0 ? node : rte_socket_id());
  check_dpdk(id, "cannot create a bond");
  // Not by ports, which fragments lack. So a flow, and an SA, stay in order on one member.
  check_dpdk(rte_eth_bond_xmit_policy_set(id, BALANCE_XMIT_POLICY_LAYER23), "cannot set up a bond");
  return id;
}

}  // namespace

Bond::Bond(BondMode mode, std::span<const std::string> members, uint16_t tag_bytes,
           std::mutex& mutex)
    : mode_(mode), name_(unique_dpdk_name("net_bonding")) {
  for (const std::string& device : members)
    members_.emplace_back(name_of_device(device), tag_bytes, mutex);
  const Device& first = members_.front().device;
  id_ = create_bond(name_, mode, first);
  // Otherwise the address would follow the members that come and go.
  rte_ether_addr address{};
  first.check(rte_eth_macaddr_get(first.id(), &address), "cannot read its MAC address");
  first.check(rte_eth_bond_mac_address_set(id_, &address), "cannot give its MAC address to a bond");
  for (Member& member : members_) attach(member);
}

void Bond::attach(Member& member) {
  if (kAddMember(id_, member.device.id()) != 0) {
    throw std::runtime_error(fmt::format("{} cannot join a bond; DPDK's messages above say why",
                                         printable(member.device.name())));
  }
  member.is_attached = true;
}

// net_af_packet tells the driver that its link is always up, so a member without one has to leave.
// The last stays, since the lanes would go on polling it while it restarts.
void Bond::follow_linux(std::span<const bool> are_up) {
  if (std::ranges::count(are_up, true) == 0) return;
  const auto held = members_.front().device.lock();
  for (size_t i = 0; i < members_.size(); ++i) {
    if (are_up[i] && !members_[i].is_attached) attach(members_[i]);
  }
  for (size_t i = 0; i < members_.size(); ++i) {
    if (are_up[i] || !members_[i].is_attached) continue;
    members_[i].is_attached = kRemoveMember(id_, members_[i].device.id()) != 0;
  }
}

void Bond::discard_on_standby(uint16_t queue, Burst room) const {
  const int primary = rte_eth_bond_primary_get(id_);
  for (const Member& member : members_) {
    if (member.device.id() == primary || !member.is_up.load(std::memory_order_acquire)) continue;
    rte_pktmbuf_free_bulk(room.data(),
                          rte_eth_rx_burst(member.device.id(), queue, room.data(), room.size()));
  }
}

bool Bond::is_in_use(const Member& member) const {
  const uint16_t id = member.device.id();
  std::array<uint16_t, limits::kBondMembers> ids{};
  const int count = std::max(kListMembersWithLink(id_, ids.data(), ids.size()), 0);
  if (std::count(ids.begin(), ids.begin() + count, id) == 0) return false;
  if (mode_ == BondMode::kActiveBackup) return rte_eth_bond_primary_get(id_) == id;
  LacpState state{};
  return kReadLacpState(id_, id, &state) == 0 && (state.actor_state & STATE_DISTRIBUTING) != 0;
}

LinkState Bond::read_link() {
  LinkState bond{LinkState::kNoCarrier};
  std::array<bool, limits::kBondMembers> are_up{};
  for (size_t i = 0; i < members_.size(); ++i) {
    LinkState link = members_[i].device.read_link();
    if (link.status == LinkState::kRemoved) return link;
    are_up[i] = link.status == LinkState::kUp;
    if (link.mtu >= bond.mtu) continue;
    bond.mtu = link.mtu;
    bond.mtu_cause = link.mtu_cause;
  }
  if (members_.front().device.linux_link() != nullptr) follow_linux(are_up);
  for (size_t i = 0; i < members_.size(); ++i) {
    Member& member = members_[i];
    member.is_up = are_up[i];  // only now, for the lanes then poll it
    member.is_active = are_up[i] && is_in_use(member);
    if (!member.is_active) continue;
    bond.status = LinkState::kUp;
    if (mode_ != BondMode::kActiveBackup) continue;
    has_failed_over_ |= primary_ != nullptr && primary_ != &member;
    primary_ = &member;
  }
  return bond;
}

}  // namespace warpseal
