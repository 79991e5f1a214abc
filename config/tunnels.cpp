#include "config/tunnels.h"

#include <algorithm>

#include "common/limits.h"
#include "config/encoding.h"
#include "config/sa.h"

namespace warpseal::config {
namespace {

// Remembers which setting first used each value.
template <class Value>
class FirstUses {
 public:
  void claim(Value value, const Setting& setting, std::string_view what,
             const std::string& remedy) {
    const auto [first, fresh] = uses_.emplace(std::move(value), setting);
    if (fresh) return;
    throw setting.finding(fmt::format("{} is already used by {}", what, first->second.where()),
                          remedy);
  }

 private:
  std::map<Value, Setting> uses_;
};

const Suite& read_suite(const Setting& setting) {
  std::vector<std::string_view> names;
  for (const Suite& suite : all_suites()) names.push_back(suite.name);
  return all_suites()[setting.choice(names)];
}

uint32_t read_replay_window(const Setting& setting) {
  if (setting.is_zero()) return 0;
  try {
    return setting.number(limits::kLeastReplayWindow, limits::kMostReplayWindow);
  } catch (Finding& finding) {
    finding.remedy += ", or 0 for no replay check";
    throw;
  }
}

std::vector<Prefix> read_subnets(const Setting& setting) {
  std::vector<Prefix> subnets;
  for (const Setting& entry : setting.entries(limits::kSelectorPairs)) {
    subnets.push_back(entry.subnet());
  }
  if (subnets.empty()) throw setting.finding("it is empty", "add \"10.1.0.0/24\" or the like");
  return subnets;
}

void check_endpoints(const Setting& local, const Setting& remote, const PortConfig& cipher) {
  const auto owns = [&](Ipv4 address) {
    return std::any_of(cipher.addresses.begin(), cipher.addresses.end(),
                       [&](Prefix own) { return own.address == address; });
  };
  if (!owns(local.host_address())) {
    throw local.finding(to_string(local.host_address()) + " is not an address of the cipher port",
                        fmt::format("use {}, or add it to ports.cipher.addresses",
                                    to_string(cipher.addresses.front().address)));
  }
  const Ipv4 peer = remote.host_address();
  if (owns(peer)) throw remote.finding(to_string(peer) + " is this gateway", "name the peer");
  if (std::none_of(cipher.routes.begin(), cipher.routes.end(),
                   [&](const Route& route) { return route.to.contains(peer); })) {
    throw remote.finding("the cipher port has no route to " + to_string(peer),
                         "add routes = ( { to = \"0.0.0.0/0\"; via = \"ROUTER\"; } );");
  }
}

class TunnelReader {
 public:
  TunnelReader(const PortConfig* cipher_port, bool allows_research)
      : cipher_port_(cipher_port), allows_research_(allows_research) {}

  TunnelConfig read(const Setting& setting) {
    const Group group(setting,
                      {"name", "local", "remote", "local_subnets", "remote_subnets", "suite", "esn",
                       "udp_encap", "replay_window", "epoch_bytes", "outbound", "inbound"});
    TunnelConfig tunnel;
    tunnel.name = read_name(group.require("name", "\"site-b\""));
    const Setting local = group.require("local", "\"192.0.2.1\"");
    const Setting remote = group.require("remote", "\"192.0.2.2\"");
    tunnel.local = local.host_address();
    tunnel.remote = remote.host_address();
    if (cipher_port_ != nullptr) check_endpoints(local, remote, *cipher_port_);
    read_selectors(group, tunnel);
    read_cipher(group, tunnel);
    if (const auto esn = group.find("esn")) tunnel.esn = esn->boolean();
    if (const auto size = group.find("replay_window"))
      tunnel.replay_window = read_replay_window(*size);
    if (const auto encap = group.find("udp_encap"); encap && encap->boolean()) {
      throw encap->finding("UDP encapsulation is not supported", "set it to false at both ends");
    }
    read_sas(group, tunnel);
    return tunnel;
  }

 private:
  std::string read_name(const Setting& setting) {
    std::string name = setting.text();
    if (trimmed(name).empty()) throw setting.finding("it is empty", "name the tunnel");
    // One bad label makes Prometheus refuse the whole page.
    if (!is_utf8(name)) throw setting.finding("it is not UTF-8", "save the file as UTF-8");
    names_.claim(name, setting, "this name", "give each tunnel its own");
    return name;
  }

  void read_cipher(const Group& group, TunnelConfig& tunnel) const {
    const Setting setting = group.require("suite", "\"aes256gcm16\"");
    const Suite& suite = *(tunnel.suite = &read_suite(setting));
    if (suite.is_research()) {
      const std::string problem =
          fmt::format("{} is a research cipher: {}", suite.name,
                      suite.transform == Transform::kSeal
                          ? "its keystream can be told from random"
                          : "it has had little study, and has 160 key bits at most");
      if (!allows_research_) {
        throw setting.finding(
            problem,
            "use aes256gcm16, or set allow_research_ciphers = true; at the top of the file");
      }
      setting.findings().warn(setting.finding(problem, "use aes256gcm16 for traffic that matters"));
    }
    if (const auto bytes = group.find("epoch_bytes")) {
      tunnel.epoch_bytes = bytes->number(limits::kLeastEpochBytes, limits::kMostEpochBytes);
      if (!suite.has_epochs()) {
        setting.findings().warn(
            bytes->finding(fmt::format("{} has no epochs", suite.name), "remove it"));
      }
    }
  }

  void read_selectors(const Group& group, TunnelConfig& tunnel) {
    tunnel.local_subnets = read_subnets(group.require("local_subnets", "[\"10.1.0.0/24\"]"));
    const Setting remote = group.require("remote_subnets", "[\"10.2.0.0/24\"]");
    tunnel.remote_subnets = read_subnets(remote);
    const size_t pairs = tunnel.local_subnets.size() * tunnel.remote_subnets.size();
    if (selector_pairs_ + pairs > limits::kSelectorPairs) {
      throw remote.finding(fmt::format("the tunnels have over {} pairs of local and remote subnets",
                                       limits::kSelectorPairs),
                           "merge subnets into shorter prefixes");
    }
    selector_pairs_ += pairs;
  }

  void read_sas(const Group& group, TunnelConfig& tunnel) {
    constexpr std::string_view kExample = "{ spi = \"0x1001\"; key = \"0x...\"; }";
    ReadSa outbound = read_sa(group.require("outbound", kExample), *tunnel.suite);
    ReadSa inbound = read_sa(group.require("inbound", kExample), *tunnel.suite);
    outbound_spis_.claim({tunnel.remote, outbound.value.spi}, outbound.spi,
                         "towards this remote, this SPI", "choose another, at both ends");
    inbound_spis_.claim(inbound.value.spi, inbound.spi, "this SPI", "choose another, at both ends");
    const auto claim = [&](const SecretBytes& key, size_t counted, const Setting& setting) {
      keys_.claim(SecretText(key.data(), key.data() + counted), setting, "this key",
                  fmt::format("each direction of each tunnel needs its own: openssl rand -hex {}",
                              key.size()));
    };
    for (const ReadSa* sa : {&outbound, &inbound}) {
      // Without the salt: a different salt does not make it a different key.
      claim(sa->value.key, tunnel.suite->cipher_key_bytes, sa->key);
      if (sa->auth_key) claim(sa->value.auth_key, sa->value.auth_key.size(), *sa->auth_key);
    }
    tunnel.outbound = std::move(outbound.value);
    tunnel.inbound = std::move(inbound.value);
  }

  const PortConfig* cipher_port_;
  bool allows_research_;
  size_t selector_pairs_ = 0;
  FirstUses<std::string> names_;
  FirstUses<std::pair<Ipv4, uint32_t>> outbound_spis_;
  FirstUses<uint32_t> inbound_spis_;
  FirstUses<SecretText> keys_;
};

}  // namespace

void read_tunnels(const Setting& setting, bool check_network, Config& config) {
  const std::vector<Setting> entries = setting.entries(limits::kTunnels);
  if (entries.empty()) throw setting.finding("it is empty", "add a tunnel");
  TunnelReader reader(check_network ? &config.cipher : nullptr, config.allow_research_ciphers);
  for (const Setting& entry : entries) {
    setting.findings().attempt([&] { config.tunnels.push_back(reader.read(entry)); });
  }
  const auto counts = [](const TunnelConfig& tunnel) { return tunnel.suite->has_counter_iv(); };
  if (std::none_of(config.tunnels.begin(), config.tunnels.end(), counts)) return;
  setting.findings().warn(setting.finding(
      "static keys with GCM, CTR or ChaCha20 depart from RFC 8221 section 3, which wants automatic "
      "keying",
      "warpseal keeps IVs from repeating, provided that each outbound key is on one machine only "
      "and state_dir and the clock are never rolled back together"));
}

}  // namespace warpseal::config
