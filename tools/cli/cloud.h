// The files for a site with two route-based tunnels to a cloud, and BGP over them.
#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <map>

#include "common/address.h"

namespace warpseal::cli {

// Each list has a value for each tunnel, as the cloud's console shows them.
struct CloudOptions {
  void add_to(CLI::App& command);

  std::string cloud;  // empty without --cloud
  std::vector<std::string> peers;
  std::vector<std::string> peer_bgp;
  std::vector<std::string> own_bgp;
  std::vector<std::string> psk_files;
  std::string public_address;
  uint32_t asn = 65000;
  std::optional<uint32_t> cloud_asn;
};

struct CloudSite {
  std::string ports;  // the gateway's file up to its routes
  Prefix plain;
  Prefix cipher;
  std::optional<Address> router;
};

// By file name. Throws if the values do not fit together.
std::map<std::filesystem::path, std::string> cloud_files(const CloudOptions& options,
                                                         const CloudSite& site);

}  // namespace warpseal::cli
