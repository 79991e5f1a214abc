#include "tools/cli/cloud.h"

#include <fmt/ranges.h>

#include "cipher/secret.h"
#include "common/file.h"
#include "common/hex.h"
#include "common/limits.h"
#include "common/text.h"
#include "config/encoding.h"
#include "pipeline/ipsec/random.h"

namespace warpseal::cli {
namespace {

constexpr size_t kTunnels = 2;
constexpr Prefix kIpv4LinkLocal{Ipv4{0xa9fe'0000}, 16};

struct CloudTunnel {
  std::string name;
  std::string interface;
  Address peer;
  Address peer_bgp;
  Prefix own_bgp;
  std::string secret;  // as a psk_file holds it
};

// A new one is text that all three clouds accept. Text that begins with 0x would be taken for hex.
std::string secret_for(const CloudOptions& options, size_t index) {
  if (options.psk_files.empty()) {
    SecretBytes key(24);
    fill_randomly(key);
    return "w" + to_hex(key);
  }
  const std::string& file = options.psk_files[index];
  const std::string text(
      trimmed(config::decode_text(read_file(file, limits::kKeyFileBytes)).value_or("")));
  if (text.empty()) throw std::runtime_error(printable(file) + " holds no pre-shared key");
  if (!text.starts_with("0x")) return text;
  return "0x" + to_hex({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
}

// AWS and GCP give each tunnel a /30. Azure's addresses share no subnet.
Prefix own_bgp_for(const CloudOptions& options, size_t index, const Address& peer) {
  const auto given = options.own_bgp.empty()
                         ? std::nullopt
                         : parse_address(options.own_bgp[index % options.own_bgp.size()]);
  if (options.cloud == "azure") {
    if (!given)
      throw std::runtime_error("give --own-bgp, the BGP address of Azure's local network gateway");
    return {*given, 32};
  }
  const uint32_t host = peer.ipv4().bits & 3;
  if (!kIpv4LinkLocal.contains(peer) || host == 0 || host == 3) {
    throw std::runtime_error(fmt::format(
        "--peer-bgp {} is no host of a /30 in 169.254.0.0/16; give the cloud's inside address",
        to_string(peer)));
  }
  const Address own = Ipv4{peer.ipv4().bits ^ 3};
  if (given && given != own) {
    throw std::runtime_error(fmt::format("--own-bgp {} is not in the /30 of {}; leave it out",
                                         to_string(*given), to_string(peer)));
  }
  return {own, 30};
}

std::vector<CloudTunnel> tunnels_for(const CloudOptions& options) {
  std::vector<CloudTunnel> tunnels;
  for (size_t i = 0; i < kTunnels; ++i) {
    const Address peer_bgp = parse_address(options.peer_bgp[i]).value();
    tunnels.push_back({fmt::format("{}-{}", options.cloud, i + 1),
                       fmt::format("ws-{}{}", options.cloud, i + 1),
                       parse_address(options.peers[i]).value(), peer_bgp,
                       own_bgp_for(options, i, peer_bgp), secret_for(options, i)});
  }
  if (tunnels[0].peer == tunnels[1].peer || tunnels[0].peer_bgp == tunnels[1].peer_bgp ||
      tunnels[0].own_bgp.contains(tunnels[1].peer_bgp)) {
    throw std::runtime_error(
        "each tunnel needs its own address in --peers, and its own in --peer-bgp");
  }
  return tunnels;
}

std::string gateway_conf(const CloudOptions& options, const CloudSite& site,
                         std::span<const CloudTunnel> tunnels) {
  const std::string identity =
      options.public_address.empty() ? to_string(site.cipher.address) : options.public_address;
  std::vector<std::string> listed;
  for (const CloudTunnel& tunnel : tunnels) {
    if (!site.router && !site.cipher.contains(tunnel.peer)) {
      throw std::runtime_error(
          fmt::format("there is no route to {}; give --router", to_string(tunnel.peer)));
    }
    listed.push_back(fmt::format(R"({{
  name = "{0}";  keying = "ike";
  local = "{1}";  remote = "{2}";  udp_encap = true;{3}
  interface = {{ name = "{4}"; addresses = ["{5}"]; }};
  local_subnets = ["0.0.0.0/0"];  remote_subnets = ["0.0.0.0/0"];
  ike = {{
    psk_file = "{0}.psk";  local_id = "{6}";
    proposals = ["aes256gcm16-prfsha256-modp2048-ecp256", "aes256-sha256-modp2048-ecp256"];
    esp_proposals = ["aes256gcm16-modp2048-ecp256", "aes256gcm16", "aes256-sha256-modp2048-ecp256"];
    rekey_seconds = 3000;
  }};
}})",
                                 tunnel.name, to_string(site.cipher.address),
                                 to_string(tunnel.peer),
                                 options.cloud == "gcp" ? "  path_mtu = 1460;" : "",
                                 tunnel.interface, to_string(tunnel.own_bgp), identity));
  }
  const std::string route =
      site.router ? fmt::format("routes = ( {{ to = \"0.0.0.0/0\"; via = \"{}\"; }} );\n\n",
                                to_string(*site.router))
                  : "";
  return fmt::format("{}{}tunnels = ( {} );\n", site.ports, route, fmt::join(listed, ", "));
}

std::string bird_conf(const CloudOptions& options, const CloudSite& site,
                      std::span<const CloudTunnel> tunnels) {
  const bool is_azure = options.cloud == "azure";
  if (options.cloud == "gcp" && !options.cloud_asn)
    throw std::runtime_error("give --cloud-asn, the ASN of GCP's Cloud Router");
  std::string text = fmt::format(R"(# For /etc/bird/bird.conf, with BIRD 2.
router id {};

protocol device {{ }}

# warpseald learns what BIRD gives to Linux.
protocol kernel {{
  merge paths on;
  ipv4 {{ export where proto != "site"; }};
}}

# The prefixes that the cloud is told of.
protocol static site {{
  ipv4;
  route {} unreachable;
}}

# A default route from the cloud would also take this machine's own traffic.
template bgp cloud {{
  hold time 30;
  connect delay time 1;
  error wait time 1, 30;{}
  ipv4 {{ import where net.len > 0; export where proto = "site"; }};
}}
)",
                                 to_string(site.plain.address), to_string(site.plain.network()),
                                 is_azure ? "\n  multihop 2;" : "");
  for (size_t i = 0; i < tunnels.size(); ++i) {
    const CloudTunnel& tunnel = tunnels[i];
    if (is_azure) {
      text += fmt::format("\nprotocol static peer{} {{\n  ipv4;\n  route {}/32 via \"{}\";\n}}\n",
                          i + 1, to_string(tunnel.peer_bgp), tunnel.interface);
    }
    text += fmt::format(
        "\nprotocol bgp {}{} from cloud {{\n  local {} as {};\n  neighbor {} as {};\n}}\n",
        options.cloud, i + 1, to_string(tunnel.own_bgp.address), options.asn,
        to_string(tunnel.peer_bgp), options.cloud_asn.value_or(is_azure ? 65515 : 64512));
  }
  return text;
}

}  // namespace

void CloudOptions::add_to(CLI::App& command) {
  const auto is_ipv4 = [](const std::string& text) {
    const auto address = parse_address(text);
    return address && !address->is_ipv6 && address->is_unicast()
               ? ""
               : "write an IPv4 address, as in 203.0.113.5";
  };
  CLI::Option* chosen =
      command
          .add_option("--cloud", cloud,
                      "Write one site's files, for two tunnels with BGP to this cloud")
          ->transform(CLI::IsMember({"aws", "gcp", "azure"}, CLI::ignore_case))
          ->excludes("--static")
          ->excludes("--b-plain")
          ->excludes("--b-cipher")
          ->excludes("--b-router");
  const auto add = [&](const char* name, auto& value, const char* description) {
    return command.add_option(name, value, description)->needs(chosen)->group("With --cloud");
  };
  const auto add_list = [&](const char* name, std::vector<std::string>& values,
                            const char* description) {
    return add(name, values, description)->delimiter(',')->allow_extra_args(false)->default_str("");
  };
  for (CLI::Option* needed :
       {add_list("--peers", peers, "The cloud's two outside addresses, with a comma"),
        add_list("--peer-bgp", peer_bgp, "The cloud's two BGP addresses, inside the tunnels")}) {
    chosen->needs(needed->check(is_ipv4));
  }
  add_list("--own-bgp", own_bgp, "This site's BGP address; only Azure needs it")->check(is_ipv4);
  add_list("--psk-files", psk_files, "Two files with the pre-shared keys; default: new keys");
  add("--public-address", public_address, "This site's address as the cloud sees it, behind a NAT")
      ->check(is_ipv4);
  add("--asn", asn, "This site's AS number")->check(CLI::Range(1U, UINT32_MAX - 1));
  add("--cloud-asn", cloud_asn, "Default: 64512 for AWS, 65515 for Azure")
      ->check(CLI::Range(1U, UINT32_MAX - 1));
}

std::map<std::filesystem::path, std::string> cloud_files(const CloudOptions& options,
                                                         const CloudSite& site) {
  if (options.peers.size() != kTunnels || options.peer_bgp.size() != kTunnels ||
      options.own_bgp.size() > kTunnels ||
      (!options.psk_files.empty() && options.psk_files.size() != kTunnels)) {
    throw std::runtime_error(
        "--peers, --peer-bgp and --psk-files each take two values, with a comma between them");
  }
  if (site.plain.address.is_ipv6 || site.cipher.address.is_ipv6) {
    throw std::runtime_error(
        "--cloud writes files for IPv4; give IPv4 addresses in --plain and --cipher");
  }
  const std::vector<CloudTunnel> tunnels = tunnels_for(options);
  return {{"warpseal.conf", gateway_conf(options, site, tunnels)},
          {tunnels[0].name + ".psk", tunnels[0].secret + "\n"},
          {tunnels[1].name + ".psk", tunnels[1].secret + "\n"},
          {"bird.conf", bird_conf(options, site, tunnels)}};
}

}  // namespace warpseal::cli
