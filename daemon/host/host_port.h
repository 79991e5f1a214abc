#pragma once

#include "daemon/gateway/gateway.h"
#include "daemon/host/netlink.h"
#include "daemon/host/tap.h"

namespace warpseal::host {

// A port as Linux sees it. The two keep the same addresses, whichever gets or loses one: so
// keepalived moves an address to this gateway as it would to any other host.
class HostPort {
 public:
  HostPort(Gateway& gateway, PortId port);
  ~HostPort();
  HostPort(const HostPort&) = delete;
  HostPort& operator=(const HostPort&) = delete;

  // On the thread that changes the gateway. Throws if the interface has been removed.
  void tick();
  // A descriptor that is readable when Linux has changed something for tick() to follow.
  int changes() const { return netlink_.events_descriptor(); }
  unsigned index() const { return tap_.index(); }

 private:
  std::set<Prefix> own_addresses() const;
  void reconcile();
  void follow_linux(const std::set<Prefix>& in_linux);
  void unshare(const Prefix& address);

  std::string name_;
  Gateway& gateway_;
  PortId port_;
  Tap tap_;
  Netlink netlink_;
  std::weak_ptr<const Topology> reconciled_;
  std::set<Prefix> shared_;
  std::set<Prefix> from_linux_;
  std::set<Prefix> refused_;
};

// A port on a Linux interface leaves Linux a copy of each frame. Once a host port gives Linux the
// gateway's addresses, it would take those copies too, unfiltered; this stops that.
void keep_linux_off(const PortConfig& port);

}  // namespace warpseal::host
