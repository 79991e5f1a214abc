#pragma once

#include <optional>
#include <vector>

#include "config/config.h"

namespace warpseal::bench {

struct GatewayOptions {
  EngineChoice engine = EngineChoice::kAuto;
  const Suite* suite = nullptr;
  bool encrypt = true;
  std::vector<uint16_t> sizes;  // inner IP lengths, used in turn
  size_t tunnels = 1;
  size_t lanes = 1;
  bool wrong_queue = false;
  bool layer2 = false;
  bool inner_ipv6 = false;
  bool outer_ipv6 = false;
  bool udp_encap = false;
  bool vlan = false;
  std::optional<size_t> flows;  // none: one for each stream and tunnel
  std::optional<uint16_t> mtu;  // of the cipher port; none: whatever fits
  size_t policies = 0;
  std::optional<double> load;
  std::optional<double> installs;  // of SAs, a second
  double seconds = 1;
  uint64_t epoch_bytes = TunnelConfig().epoch_bytes;
  size_t key_workers = Config().key_workers;
  size_t cipher_workers = 0;
  SchedulerConfig scheduler;
};

}  // namespace warpseal::bench
