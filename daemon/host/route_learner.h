#pragma once

#include "daemon/gateway/control_counters.h"
#include "daemon/host/linux_paths.h"

namespace warpseal::host {

// Copies Linux's routes by the gateway's interfaces into its route tables. It follows each change,
// and reads all routes again whenever it may have missed one. Dumps and changes come by one
// socket, which keeps them nearly in order. It runs on the thread that changes the gateway.
class RouteLearner {
 public:
  RouteLearner(Gateway& gateway, ControlCounters& counters);

  int descriptor() const { return socket_.descriptor(); }
  // After the gateway or its interfaces may have changed.
  void use(const LinuxInterfaces& interfaces);
  // A few milliseconds of work. Call it when the descriptor is readable, and by next_work().
  void work(Instant now);
  Instant next_work() const;
  // Whether learning has been turned off, and its routes are gone.
  bool has_ended() const { return !limit_ && phase_ == Phase::kIdle && count_ == 0; }

 private:
  enum class Phase : uint8_t { kIdle, kNextHops, kRoutes, kSweep };

  void handle(const nlmsghdr& message);
  void handle_link(const nlmsghdr& message);
  void handle_route(const nlmsghdr& message);
  void learn(const LinuxRoute& route, VrfId vrf, const nlmsghdr& message);
  void check(const LinuxRoute& route, VrfId vrf);
  void forget(const LinuxRoute& route, VrfId vrf);
  void put(const LinuxRoute& route, VrfId vrf, const LinuxTarget& target);
  void erase(const Prefix& to, uint32_t metric, VrfId vrf);
  void refuse(const Prefix& to);
  void begin_dump(Instant now);
  void continue_dump();
  void sweep_some();

  Gateway& gateway_;
  ControlCounters& counters_;
  NetlinkSocket socket_;
  LinuxPaths paths_{gateway_};
  std::multimap<uint32_t, VrfId> by_table_;
  std::optional<size_t> limit_;
  size_t count_ = 0;
  bool has_refused_ = false;  // since there last was room
  bool has_sources_ = false;  // Linux may silently delete a route with its source address
  std::set<unsigned> links_down_;
  std::set<Prefix> shadowed_;  // Linux has several routes with one metric for them

  Phase phase_ = Phase::kIdle;
  bool wants_dump_ = true;
  Instant dump_began_;
  Instant next_dump_;
  uint8_t dumps_ = 0;  // it marks the routes that have been seen
  bool is_dump_exact_ = true;
  std::set<std::pair<uint32_t, bool>> to_dump_;               // a table, and whether its IPv6 part
  std::set<std::tuple<uint32_t, Prefix, uint32_t>> changed_;  // since the dump's last datagram
  bool was_last_dumped_ = false;
  size_t sweep_vrf_ = 0;
  std::optional<Prefix> swept_;
};

}  // namespace warpseal::host
