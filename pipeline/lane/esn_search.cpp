#include "pipeline/lane/esn_search.h"

#include <utility>

#include "pipeline/ipsec/esp_input.h"

namespace warpseal {
namespace {

constexpr uint64_t kFailuresBeforeSearch = 3;
constexpr std::chrono::milliseconds kSilenceBeforeSearch{100};
constexpr std::chrono::seconds kMaxWaitForSample{5};

}  // namespace

void EsnSearch::note_auth_failure(InboundSa& sa, Instant now) {
  if (spi_ || sa.errors.count() < kFailuresBeforeSearch ||
      now < sa.errors.since() + kSilenceBeforeSearch) {
    return;
  }
  spi_ = sa.spec.spi;
  wants_sample_ = true;
  gives_up_waiting_ = now + kMaxWaitForSample;
}

void EsnSearch::consider(const rte_mbuf* packet, InboundSa& sa) {
  if (sa.spec.spi != spi_ || (sample_ = pool_.copy(packet)) == nullptr) return;
  wants_sample_ = false;
  highest_ = sa.window.highest();
  tried_ = 0;
  // The sample may be forged, so each round takes a new one, and goes twice as far.
  sa.esn_reach = sa.esn_reach >= limits::kEsnReach ? 0 : sa.esn_reach;
  sa.esn_reach = std::max<uint32_t>(2 * sa.esn_reach, limits::kEsnProbesAtOnce);

  BoundedQueue<EsnSample>& for_supervisor = shared_.esn_samples[lane_];
  const Bytes esp = esp::esp_in(ip_of(sample_).next_layer());
  if (for_supervisor.room() == 0 || esp.size() > kMaxJobBytes) return;
  EsnSample sample{sa.spec.spi, static_cast<uint16_t>(esp.size()), {}};
  std::ranges::copy(esp, sample.esp.begin());
  for_supervisor.post(sample);
}

void EsnSearch::tick(Instant now) {
  if (!spi_) return;
  if (sample_ == nullptr) {
    if (now >= gives_up_waiting_) give_up();
    return;
  }
  InboundSa* sa = shared_.sad.inbound.find(*spi_);
  if (sa == nullptr || sa->spec.lane != lane_ || !sa->spec.esn ||
      sa->window.highest() != highest_ || tried_ >= sa->esn_reach) {
    return give_up();
  }
  if (probes_ != 0) return;
  for (size_t i = 0; i < limits::kEsnProbesAtOnce && scheduler_.room() != 0; ++i) probe(*sa, now);
}

void EsnSearch::give_up() {
  rte_pktmbuf_free(std::exchange(sample_, nullptr));
  spi_.reset();
  wants_sample_ = false;
}

void EsnSearch::probe(InboundSa& sa, Instant now) {
  rte_mbuf* copy = pool_.copy(sample_);
  if (copy == nullptr) return;
  Job job{};
  const Verdict verdict = esp::prepare_input(sa, esp::esp_in(ip_of(copy).next_layer()), job);
  const uint64_t usual = job.sequence;
  job.sequence += uint64_t{++tried_} << 32;
  if (verdict == Drop::kMalformed || job.sequence < usual) return rte_pktmbuf_free(copy);
  job.operation = operation_that_authenticates(*sa.spec.suite);
  ++probes_;
  scheduler_.add(job, {.packet = copy, .sa = &sa, .purpose = Ticket::kEsnProbe}, now);
}

void EsnSearch::complete(const Ticket& ticket, const Job& job, JobResult result,
                         bool may_be_written) {
  --probes_;
  if (may_be_written) return;
  rte_pktmbuf_free(ticket.packet);
  auto& sa = static_cast<InboundSa&>(*ticket.sa);
  if (result.status == JobStatus::kDone && job.sequence > sa.window.highest()) {
    sa.window.resume_after(job.sequence);
    sa.note_activity();
    sa.esn_reach = 0;
  }
}

}  // namespace warpseal
