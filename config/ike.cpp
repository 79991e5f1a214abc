#include "config/ike.h"

#include <regex>
#include <sstream>

#include "config/credentials.h"
#include "config/encoding.h"

namespace warpseal::config {
namespace {

constexpr uint64_t kMinRekeySeconds = 10;
constexpr uint64_t kMaxRekeySeconds = uint64_t{30} * 24 * 3600;

std::string read_identity(const Setting& setting) {
  std::string text(trimmed(setting.text()));
  if (!text.empty() && text.size() <= limits::kIkeTextBytes && is_utf8(text) &&
      printable(text) == text) {
    return text;
  }
  throw setting.finding(
      fmt::format("an identity is one line of 1 to {} bytes", limits::kIkeTextBytes),
      "write a host name, an address, an e-mail address or a name such as \"CN=site-a\"");
}

// Only charon knows which keywords it has.
std::vector<std::string> read_proposals(const Setting& setting) {
  static const std::regex kProposal("[a-z0-9_]{1,32}(-[a-z0-9_]{1,32}){0,31}");
  const std::string remedy = "write strongSwan's keywords, as in \"aes256gcm16-prfsha384-x25519\"";
  std::vector<std::string> proposals;
  for (const Setting& entry : setting.entries(limits::kIkeProposals)) {
    std::istringstream list(entry.text());
    for (std::string one; std::getline(list, one, ',');) {
      proposals.push_back(lower_case(trimmed(one)));
      if (one.size() > limits::kIkeTextBytes || !std::regex_match(proposals.back(), kProposal)) {
        throw entry.finding(in_quotes(one) + " is not a proposal", remedy);
      }
    }
  }
  if (!proposals.empty() && proposals.size() <= limits::kIkeProposals) return proposals;
  throw setting.finding(fmt::format("it needs 1 to {} proposals", limits::kIkeProposals), remedy);
}

void read_credentials(const Setting& setting, const Group& group, IkeConfig& ike) {
  const auto psk = group.find("psk_file");
  const auto certificate = group.find("certificate");
  if (psk) {
    for (const char* name : {"certificate", "private_key_file", "ca"}) {
      if (const auto other = group.find(name)) {
        throw other->finding("psk_file is set as well", "use a pre-shared key or certificates");
      }
    }
    ike.psk = read_psk(*psk);
  } else if (certificate) {
    ike.certificates = read_certificates(*certificate);
    ike.private_key = read_private_key(group.require("private_key_file", "\"site-a.key\""),
                                       ike.certificates.front());
    ike.authorities = read_certificates(group.require("ca", "\"ca.pem\""));
  } else {
    throw setting.finding("it does not say how the two ends authenticate",
                          "add psk_file, or certificate, private_key_file and ca");
  }
}

}  // namespace

bool is_host_name(std::string_view text) {
  // The last label begins with a letter, so that a mistyped address is not taken for a name.
  static const std::regex kName(R"(([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9-]{0,62}\.?)",
                                std::regex::icase);
  return text.size() <= limits::kNameBytes && std::regex_match(text.begin(), text.end(), kName);
}

IkeConfig read_ike(const Setting& setting, const TunnelConfig& tunnel, std::string remote_name) {
  const Group group(
      setting, {"psk_file", "certificate", "private_key_file", "ca", "local_id", "remote_id",
                "proposals", "esp_proposals", "rekey_seconds", "rekey_bytes", "ike_rekey_seconds",
                "dpd_seconds", "initiate", "per_cpu_sas"});
  IkeConfig ike{std::move(remote_name)};
  read_credentials(setting, group, ike);
  if (const auto id = group.find("local_id")) {
    ike.local_id = read_identity(*id);
  } else if (ike.certificates.empty()) {
    ike.local_id = to_string(tunnel.local);
  }
  // Only with a pre-shared key do peers agree on a default, which is the address.
  ike.remote_id = group.find("remote_id") || !tunnel.remote || !ike.certificates.empty()
                      ? read_identity(group.require("remote_id", "\"site-b.example\""))
                      : to_string(*tunnel.remote);

  if (const auto list = group.find("proposals")) ike.proposals = read_proposals(*list);
  if (const auto list = group.find("esp_proposals")) ike.esp_proposals = read_proposals(*list);
  const auto number = [&](const char* name, uint64_t least, uint64_t most, uint64_t& value) {
    if (const auto given = group.find(name)) value = given->number(least, most);
  };
  number("rekey_seconds", kMinRekeySeconds, kMaxRekeySeconds, ike.rekey_seconds);
  number("ike_rekey_seconds", kMinRekeySeconds, kMaxRekeySeconds, ike.ike_rekey_seconds);
  number("rekey_bytes", uint64_t{1} << 20, uint64_t{1} << 60, ike.rekey_bytes);
  number("dpd_seconds", 0, 3600, ike.dpd_seconds);
  number("per_cpu_sas", 0, limits::kPerCpuSas, ike.per_cpu_sas);

  const bool is_peer_known = tunnel.remote || !ike.remote_name.empty();
  ike.initiates = is_peer_known;
  if (const auto initiate = group.find("initiate")) {
    ike.initiates = initiate->boolean();
    if (ike.initiates && !is_peer_known) {
      throw initiate->finding("the peer's address is not known",
                              "remove it, or give remote an address or a host name");
    }
  }
  if (std::max(tunnel.local_subnets.size(), tunnel.remote_subnets.size()) > limits::kIkeSelectors) {
    throw setting.finding(
        fmt::format("IKE can negotiate at most {} subnets for each side", limits::kIkeSelectors),
        "merge subnets into shorter prefixes, or give the tunnel an interface and routes");
  }
  return ike;
}

}  // namespace warpseal::config
