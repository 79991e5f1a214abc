#include "daemon/gateway/spi_steering.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "common/text.h"

#include "pipeline/lane/rx_sources.h"

namespace warpseal {

std::optional<EspRule> SpiSteering::rule_for(const InboundChange& change) const {
  if (!change.now) return std::nullopt;
  const auto& [lane, header] = *change.now;
  const Encapsulation& encapsulation = header.encapsulation;
  // With fewer queues than lanes, some lanes poll none.
  const uint16_t queue = RxSources::first_cipher_queue_of(lane, lanes_);
  if (queue >= port_.receive_queues()) return std::nullopt;
  if (encapsulation.in_udp && encapsulation.local_port != Encapsulation::kNatPort) {
    return std::nullopt;
  }
  return EspRule{static_cast<uint32_t>(change.spi), header.local.is_ipv6, encapsulation.in_udp,
                 queue};
}

void SpiSteering::note_changes(std::span<const InboundChange> changes) {
  if (lanes_ == 1 || port_.receive_queues() == 1) return;
  for (const InboundChange& change : changes) {
    const std::optional<EspRule> rule = rule_for(change);
    if (const auto old = installed_.find(change.spi); old != installed_.end()) {
      if (old->second.rule == rule) continue;
      outdated_.push_back(std::move(old->second.handle));
      installed_.erase(old);
    }
    for (Kind& kind : kinds_) kind.waiting.erase(change.spi);
    if (!rule) continue;
    kinds_[(rule->is_ipv6 ? 2 : 0) + (rule->in_udp ? 1 : 0)].waiting.emplace(change.spi, *rule);
  }
}

bool SpiSteering::update_rules(Instant deadline) {
  do {
    // Old rules first: drivers refuse a second rule for the same packets.
    if (!outdated_.empty()) {
      outdated_.pop_back();
      for (Kind& kind : kinds_) kind.is_refused = false;
    } else if (Kind* kind = next_kind()) {
      install_one(*kind);
    } else {
      return false;
    }
  } while (Clock::now() < deadline);
  return true;
}

SpiSteering::Kind* SpiSteering::next_kind() {
  const auto kind = std::ranges::find_if(
      kinds_, [](const Kind& one) { return !one.is_refused && !one.waiting.empty(); });
  if (kind == kinds_.end()) return nullptr;
  if (installed_.size() < limits::kSteeringRules) return &*kind;
  if (!std::exchange(has_logged_limit_, true)) {
    spdlog::info(
        "{} port: at most {} inbound SAs are steered by SPI; the lanes hand off the other SAs' "
        "packets",
        port_name_, limits::kSteeringRules);
  }
  return nullptr;
}

void SpiSteering::install_one(Kind& kind) {
  const auto [spi, rule] = *kind.waiting.begin();
  try {
    installed_.emplace(spi, Installed{rule, port_.add_rule(rule)});
  } catch (const std::runtime_error& refusal) {
    kind.is_refused = true;
    if (std::exchange(has_logged_refusal_, true)) return;
    spdlog::info(
        "{} port: the device refuses to steer ESP in {}{} by SPI ({}), with {} rules in place; "
        "the lanes hand those packets off to each other instead",
        port_name_, rule.in_udp ? "UDP over " : "", rule.is_ipv6 ? "IPv6" : "IPv4",
        printable(refusal.what()), installed_.size());
    return;
  }
  kind.waiting.erase(spi);
  if (!std::exchange(has_logged_success_, true)) {
    spdlog::info("{} port: steering ESP to its lane by SPI", port_name_);
  }
}

}  // namespace warpseal
