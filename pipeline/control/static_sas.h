#pragma once

#include "pipeline/control/esn_check.h"
#include "pipeline/control/reservations.h"
#include "pipeline/control/sad_writer.h"

namespace warpseal {

struct StaticSa {
  size_t tunnel;  // its index
  Direction direction;
  Spi spi;
  SaSecrets secrets;
};

// The SAs whose keys the configuration gives. One that a new configuration also has keeps its
// counters and its window, whatever has become of its tunnel.
class StaticSas {
 public:
  struct Plan {
    struct Place {
      std::string make;
      size_t tunnel;
      SaSecrets secrets;
      SadWriter::Entry* kept;
      std::unique_ptr<KeyedSa> made = {};
    };
    std::vector<Place> places;
  };

  StaticSas(SadWriter& sad, Keyring& keyring, const std::filesystem::path& state_folder,
            WallClock& clock, std::shared_ptr<Doorbell> bell)
      : sad_(sad), keyring_(keyring), reservations_(state_folder, clock, std::move(bell)) {}

  // So that prepare() need not wait for the disk.
  void reserve_ahead(const TunnelTable& tunnels, std::span<const StaticSa> sas);
  // Does all that can fail, and nothing that lanes see. What it returns has to be carried out, once
  // the database has switched to those tunnels and while the keys last.
  Plan prepare(const TunnelTable& tunnels, const SadWriter::TunnelRecords& records,
               std::span<const StaticSa> sas);
  void carry_out(Plan&& plan, Instant now);

  Reservations& reservations() { return reservations_; }
  EsnCheck& esn_check() { return esn_check_; }

 private:
  void check_for_clash(const TunnelSpec& tunnel, const StaticSa& sa) const;

  SadWriter& sad_;
  Keyring& keyring_;
  Reservations reservations_;
  EsnCheck esn_check_;
  // By all that cannot change in an SA, beginning with its fingerprint.
  std::map<std::string, SadWriter::Entry*> entries_;
  // An SA that returns must not overtake those of its packets that a port has yet to take.
  struct FormerLane {
    uint32_t lane;
    Instant left;
  };
  std::map<std::string, FormerLane> former_lanes_;
};

}  // namespace warpseal
