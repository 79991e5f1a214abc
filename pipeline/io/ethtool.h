#pragma once

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "common/file.h"

namespace warpseal {

// What `ethtool -i`, `-l` and `-k` show of an interface. What Linux does not tell is empty or
// off.
class Ethtool {
 public:
  explicit Ethtool(std::string interface) : interface_(std::move(interface)) {}

  std::string driver() const { return driver_info().driver; }
  std::string bus_address() const { return driver_info().bus_info; }

  unsigned combined_queues() const {
    ethtool_channels channels{};
    channels.cmd = ETHTOOL_GCHANNELS;
    return ask(&channels) ? channels.combined_count : 0;
  }

  // Features have Linux's names, such as "rx-gro".
  bool has_any(std::initializer_list<std::string_view> features) const {
    // Each request is a few words, and then room for the answer.
    constexpr size_t kNameWords = ETH_GSTRING_LEN / sizeof(uint32_t);
    constexpr size_t kBlockWords = sizeof(ethtool_get_features_block) / sizeof(uint32_t);
    constexpr size_t kActiveWord = offsetof(ethtool_get_features_block, active) / sizeof(uint32_t);
    std::vector<uint32_t> sizes{ETHTOOL_GSSET_INFO, 0, 1U << ETH_SS_FEATURES, 0, 0};
    if (!ask(sizes.data())) return false;
    const uint32_t count = sizes.back();
    const uint32_t blocks = (count + 31) / 32;
    std::vector<uint32_t> names{ETHTOOL_GSTRINGS, ETH_SS_FEATURES, count};
    std::vector<uint32_t> states{ETHTOOL_GFEATURES, blocks};
    const size_t first_name = names.size();
    const size_t first_block = states.size();
    names.resize(first_name + count * kNameWords);
    states.resize(first_block + blocks * kBlockWords);
    if (!ask(names.data()) || !ask(states.data())) return false;
    for (size_t i = 0; i < count; ++i) {
      const auto* text = reinterpret_cast<const char*>(&names[first_name + i * kNameWords]);
      const std::string_view name(text, strnlen(text, ETH_GSTRING_LEN));
      const uint32_t active = states[first_block + i / 32 * kBlockWords + kActiveWord];
      if ((active >> i % 32 & 1) != 0 && std::ranges::count(features, name) != 0) return true;
    }
    return false;
  }

 private:
  ethtool_drvinfo driver_info() const {
    ethtool_drvinfo info{};
    info.cmd = ETHTOOL_GDRVINFO;
    return ask(&info) ? info : ethtool_drvinfo{};
  }

  bool ask(void* command) const {
    ifreq request{};
    interface_.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = static_cast<char*>(command);
    return ioctl(control_.get(), SIOCETHTOOL, &request) == 0;
  }

  std::string interface_;
  FileDescriptor control_{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot make a socket"};
};

}  // namespace warpseal
