#pragma once

#include <map>

#include "pipeline/control/sad_writer.h"
#include "pipeline/io/port.h"

namespace warpseal {

// Has a cipher port put each inbound SA's ESP into a queue that the SA's lane polls, which saves a
// handoff. Nothing depends on it: a lane hands off any ESP that arrives elsewhere. It keeps up to
// limits::kSteeringRules rules, and other SAs wait for one of those to end. One thread calls it,
// never a lane.
class SpiSteering {
 public:
  // The port has started, and outlives this.
  SpiSteering(Port& port, std::string port_name, size_t lanes)
      : port_(port), port_name_(std::move(port_name)), lanes_(lanes) {}

  void note_changes(std::span<const InboundChange> changes);
  // A rule can take a driver milliseconds, so this begins no further one after `deadline`. Says
  // whether there is more to do.
  bool update_rules(Instant deadline);

 private:
  struct Installed {
    EspRule rule;
    Port::Rule handle;
  };
  // IPv4 or IPv6, bare or in UDP. A device may take some of these and refuse the others.
  struct Kind {
    std::map<Spi, EspRule> waiting;
    bool is_refused = false;  // since a rule last ended, which may have made room
  };

  std::optional<EspRule> rule_for(const InboundChange& change) const;
  Kind* next_kind();
  void install_one(Kind& kind);

  Port& port_;
  std::string port_name_;
  size_t lanes_;
  std::map<Spi, Installed> installed_;
  std::vector<Port::Rule> outdated_;
  std::array<Kind, 4> kinds_;
  bool has_logged_success_ = false;
  bool has_logged_refusal_ = false;
  bool has_logged_limit_ = false;
};

}  // namespace warpseal
