#include "tools/cli/device_choice.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <regex>

#include "pipeline/io/ethtool.h"

namespace warpseal::cli {
namespace {

// Linux checks that it has the family before it checks the caller's rights.
bool has_xdp_sockets() {
  const int descriptor = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return errno == EPERM;
  close(descriptor);
  return true;
}

// Other drivers run XDP only as slowly as a packet socket, or only after changes to their queues.
bool runs_xdp_well(std::string_view driver) {
  constexpr std::array<std::string_view, 7> kDrivers{"bnxt_en", "i40e",  "ice", "igb",
                                                     "igc",     "ixgbe", "veth"};
  return std::ranges::count(kDrivers, driver) != 0;
}

}  // namespace

std::string device_for(const std::string& given, unsigned number) {
  static const std::regex kInterface("[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}");
  const bool is_named_so = given.size() < IFNAMSIZ && std::regex_match(given, kInterface);
  const bool is_virtual_device = given.starts_with("net_") && if_nametoindex(given.c_str()) == 0;
  if (!is_named_so || is_virtual_device) return given;
  const Ethtool interface(given);
  // DPDK drives it beside Linux, with no change of driver.
  if (interface.driver() == "mlx5_core") return interface.bus_address();
  const bool takes_xdp = runs_xdp_well(interface.driver()) && has_xdp_sockets();
  return fmt::format("net_af_{}{},iface={}", takes_xdp ? "xdp" : "packet", number, given);
}

}  // namespace warpseal::cli
