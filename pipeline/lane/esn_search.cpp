#include "pipeline/lane/esn_search.h"

#include <utility>

#include "pipeline/ipsec/tunnel_mode.h"

namespace warpseal {
namespace {

constexpr uint64_t kFailuresBeforeSearch = 3;
constexpr std::chrono::milliseconds kSilenceBeforeSearch{100};
constexpr std::chrono::seconds kMaxWaitForSample{5};

}  // namespace

void EsnSearch::note_auth_failure(InboundSa& sa) {
  if (spi_ || sa.errors.count() < kFailuresBeforeSearch ||
      context_.now < sa.errors.since() + kSilenceBeforeSearch) {
    return;
  }
  spi_ = sa.spec.spi;
  gives_up_waiting_ = context_.now + kMaxWaitForSample;
}

void EsnSearch::consider(const rte_mbuf* packet, InboundSa& sa) {
  if (!wants_sample() || sa.spec.spi != *spi_ || sa.lane != context_.lane) return;
  sample_ = context_.fabric.pool.copy(packet);
  if (sample_ != nullptr) show_to_supervisor(sa.spec.spi);
  highest_ = sa.window.highest();
  tried_ = 0;
  // The sample may be forged, so each round takes a new one, and goes twice as far.
  sa.esn_reach = sa.esn_reach >= limits::kEsnReach ? 0 : sa.esn_reach;
  sa.esn_reach = std::max<uint32_t>(2 * sa.esn_reach, probes_.size());
}

void EsnSearch::show_to_supervisor(Spi spi) {
  BoundedQueue<EsnSample>& esn_samples = context_.fabric.shared.esn_samples[context_.lane];
  const Bytes esp = esp::esp_in(ip_of(sample_).next_layer());
  if (esn_samples.room() == 0 || esp.size() > kMaxJobBytes) return;
  EsnSample sample{spi, static_cast<uint16_t>(esp.size()), {}};
  std::ranges::copy(esp, sample.esp.begin());
  esn_samples.post(sample);
}

void EsnSearch::tick() {
  if (!spi_) return;
  if (sample_ == nullptr) {
    if (context_.now >= gives_up_waiting_) give_up();
    return;
  }
  InboundSa* sa = context_.fabric.shared.sas.inbound.find(*spi_);
  if (sa == nullptr || sa->lane != context_.lane || !sa->spec.esn ||
      sa->window.highest() != highest_ || tried_ >= sa->esn_reach) {
    return give_up();
  }
  if (has_probes()) return;
  for (size_t i = 0; i < probes_.size() && context_.scheduler.room() != 0; ++i) probe(*sa);
}

void EsnSearch::give_up() {
  rte_pktmbuf_free(std::exchange(sample_, nullptr));
  spi_.reset();
}

void EsnSearch::probe(InboundSa& sa) {
  rte_mbuf* copy = context_.fabric.pool.copy(sample_);
  if (copy == nullptr) return;
  const Bytes esp = esp::esp_in(ip_of(copy).next_layer());
  const Bytes text = sa.framing.text_in(esp);
  const uint64_t usual = sa.window.extend(esp::sequence_of(esp));
  const uint64_t sequence = usual + (uint64_t{++tried_} << 32);
  if (text.empty() || sequence < usual) return rte_pktmbuf_free(copy);
  probes_[started_++ % probes_.size()] = copy;
  const Operation operation = operation_that_authenticates(*sa.spec.suite);
  context_.scheduler.add({text.data(), sequence, esp::iv_before(text).low, sa.key,
                          static_cast<uint16_t>(text.size()), operation, 0},
                         {copy, &sa}, context_.now);
}

bool EsnSearch::conclude(const Ticket& ticket, const Job& job, JobStatus status,
                         bool may_be_written) {
  if (!has_probes() || ticket.packet != probes_[ended_ % probes_.size()]) return false;
  ++ended_;
  if (may_be_written) return true;
  rte_pktmbuf_free(ticket.packet);
  auto& sa = static_cast<InboundSa&>(*ticket.sa);
  if (status == JobStatus::kDone && job.sequence > sa.window.highest()) {
    sa.window.resume_after(job.sequence);
    sa.esn_reach = 0;
  }
  return true;
}

}  // namespace warpseal
