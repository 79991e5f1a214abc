#pragma once

#include <rte_flow.h>

#include <cstdint>

namespace warpseal {

// A NIC's rule that puts the ESP with one SPI into one receive queue.
struct EspRule {
  uint32_t spi;
  bool is_ipv6;
  bool in_udp;  // to port 4500, the only one on which NICs look for ESP
  uint16_t queue;

  bool operator==(const EspRule&) const = default;
};

// Throws std::runtime_error with the driver's reason if the device refuses the rule.
rte_flow* create_esp_rule(uint16_t port_id, const EspRule& rule);

}  // namespace warpseal
