#include "config/vrfs.h"

#include "config/first_uses.h"

namespace warpseal::config {

void read_vrfs(const Setting& setting, Config& config) {
  constexpr uint64_t kFirstReservedTable = 253;
  constexpr uint64_t kLastReservedTable = 255;
  FirstUses<std::string> names;
  FirstUses<uint32_t> tables;
  for (const Setting& entry : setting.entries(limits::kVrfs)) {
    const Group group(entry, {"name", "table"});
    const Setting name = group.require("name", "\"red\"");
    VrfConfig vrf{read_name(name, "VRF", names)};
    if (config.find_vrf(vrf.name)) throw name.finding("that name is reserved", "choose another");
    if (const auto table = group.find("table")) {
      vrf.table = table->number(1, UINT32_MAX);
      if (vrf.table >= kFirstReservedTable && vrf.table <= kLastReservedTable) {
        throw table->finding("Linux reserves the tables 253 to 255", "choose another");
      }
      tables.claim(*vrf.table, *table, "this table", "give each VRF its own");
    }
    config.vrfs.push_back(vrf);
  }
}

std::optional<VrfId> read_vrf_of(const Group& group, const Config& config) {
  const auto setting = group.find("vrf");
  if (!setting) return std::nullopt;
  const auto vrf = config.find_vrf(setting->text());
  if (vrf && vrf != VrfId::kCipher) return vrf;
  throw setting->finding("there is no VRF " + in_quotes(setting->text()),
                         "list it at the top, as in vrfs = ( { name = \"red\"; table = 10; } );");
}

}  // namespace warpseal::config
