#include "pipeline/lane/inbound.h"

#include <utility>

namespace warpseal {

void Inbound::drop(rte_mbuf* packet, Drop reason) {
  context_.stats.drop(packet, Side::kCipher, reason);
}

void Inbound::drop_unknown(rte_mbuf* packet) {
  if (context_.tunnels().has_negotiated()) {
    context_.herald.note_unknown_spi(context_.tunnels(), ip_of(packet).source(), context_.now);
  }
  drop(packet, Drop::kUnknownSpi);
}

WARPSEAL_HOT Inbound::Arrival Inbound::examine(const Carried& carried, const InboundSa& sa) {
  return {sa.framing.text_in(carried.esp), sa.window.extend(esp::sequence_of(carried.esp)),
          carried.outer_tos};
}

// Drops a packet that is not worth the engine's time.
WARPSEAL_HOT bool Inbound::passes(const Arrival& arrival, rte_mbuf* packet, InboundSa& sa) {
  if (usually(!arrival.ciphertext.empty()) && usually(sa.window.is_fresh(arrival.sequence))) {
    return true;
  }
  delivery_.refuse(packet, sa, arrival.ciphertext.empty() ? Drop::kMalformed : Drop::kReplay,
                   arrival.sequence);
  return false;
}

WARPSEAL_HOT void Inbound::start(const Arrival& arrival, Operation operation, KeySlot key,
                                 const Ticket& ticket) {
  const Bytes text = arrival.ciphertext;
  context_.scheduler.add({text.data(), arrival.sequence, esp::iv_before(text).low, key,
                          static_cast<uint16_t>(text.size()), operation, arrival.outer_tos},
                         ticket, context_.now);
}

WARPSEAL_HOT bool Inbound::open_if_built(const Arrival& arrival, rte_mbuf* packet, InboundSa& sa) {
  InboundEpochs& epochs = *sa.epochs;
  EpochSlot* slot = epochs.find(Epoch::of(esp::iv_before(arrival.ciphertext)));
  if (slot == nullptr || !slot->is_built()) return false;
  epochs.take(*slot);
  start(arrival, Operation::kOpen, slot->key, {packet, &sa});
  return true;
}

WARPSEAL_HOT void Inbound::take(const Carried& carried, InboundSa& sa) {
  rte_mbuf* packet = carried.packet;
  if (!usually(sa.lane == context_.lane)) {
    return context_.handoff.cipher.pass(packet, sa.lane);
  }
  const Arrival arrival = examine(carried, sa);
  if (!passes(arrival, packet, sa)) return;
  if (sa.epochs == nullptr) return start(arrival, Operation::kOpen, sa.key, {packet, &sa});
  if (context_.waiting.cipher.holds(sa) || !open_if_built(arrival, packet, sa)) {
    hold(packet, sa, Epoch::of(esp::iv_before(arrival.ciphertext)));
  }
}

WARPSEAL_HOT void Inbound::match(const Carried& carried) {
  if (!usually(carried.esp.size() >= kEspHeaderBytes))
    return drop(carried.packet, Drop::kMalformed);
  if (usually(static_cast<uint32_t>(esp::spi_of(carried.esp)) == shortcut_.spi)) {
    return take(carried, *shortcut_.sa);
  }
  shortcut_ = {};  // so that none passes this one
  unmatched_[unmatched_count_++] = carried;
}

[[gnu::flatten]] void Inbound::admit(Burst frames, bool from_port) {
  if (esn_search_.wants_sample_of(shortcut_.spi)) [[unlikely]]
    shortcut_ = {};
  reception_.sort(
      frames, from_port,
      [this](rte_mbuf* packet, const Ipv4Packet& outer) {
        if (!usually(!outer.is_fragment())) return admit_any(packet);
        match({packet, outer.bytes().subspan(Ipv4Header::kBytes), outer.tos()});
      },
      [this](rte_mbuf* packet) { admit_any(packet); });
  if (unmatched_count_ != 0) match_the_rest();
}

void Inbound::admit_any(rte_mbuf* packet) {
  // A fragment may go to another lane at once, and must not pass those before it.
  if (unmatched_count_ != 0 && ip_of(packet).next_layer().is_fragment) match_the_rest();
  packet = endpoint_.take(packet);
  if (packet != nullptr) match(Carried::in(packet));
}

[[gnu::noinline]] void Inbound::match_the_rest() {
  const auto packets = std::span(unmatched_).first(std::exchange(unmatched_count_, 0));
  std::array<Spi, limits::kMaxRxBurst> spis;
  std::array<InboundSa*, limits::kMaxRxBurst> sas;
  for (size_t i = 0; i < packets.size(); ++i) spis[i] = esp::spi_of(packets[i].esp);
  context_.fabric.shared.sas.inbound.find(std::span(spis).first(packets.size()), sas);

  for (size_t i = 0; esn_search_.wants_sample() && i < packets.size(); ++i) {
    if (sas[i] != nullptr) esn_search_.consider(packets[i].packet, *sas[i]);
  }
  if (const size_t last = packets.size() - 1; sas[last] != nullptr) {
    shortcut_ = {static_cast<uint32_t>(spis[last]), sas[last]};
  }
  for_each_prefetched(
      packets.size(), TunnelTable::kAhead,
      [&](size_t i) {
        if (sas[i] != nullptr) sas[i]->prefetch();
      },
      [&](size_t i) {
        if (sas[i] != nullptr) return take(packets[i], *sas[i]);
        drop_unknown(packets[i].packet);
      });
}

void Inbound::hold(rte_mbuf* packet, InboundSa& sa, Epoch epoch) {
  const uint16_t seat = context_.waiting.cipher.hold(sa, packet);
  if (sa.epochs->find(epoch) != nullptr) return;
  verify(examine(Carried::in(packet), sa), sa, seat);
}

// Anyone can name an epoch, so none is built before a packet has proved that the peer uses it.
void Inbound::verify(const Arrival& arrival, InboundSa& sa, uint16_t seat) {
  start(arrival, Operation::kVerify, sa.key, {context_.waiting.cipher.ask_for_proof(seat), &sa});
}

bool Inbound::resume() {
  return context_.waiting.cipher.drain(
      [this](Sa& sa, uint16_t seat) { return resume(static_cast<InboundSa&>(sa), seat); });
}

// Says whether the packet has left its seat.
bool Inbound::resume(InboundSa& sa, uint16_t seat) {
  using enum PendingQueue::Proof;
  rte_mbuf* packet = context_.waiting.cipher[seat].packet;
  const PendingQueue::Proof proof = context_.waiting.cipher[seat].proof;
  if (proof == kForged || proof == kUnanswered) {
    delivery_.refuse(packet, sa, proof == kForged ? Drop::kAuthFailed : Drop::kEngineFailure,
                     esp::sequence_of(Carried::in(packet).esp));
    return true;
  }
  if (proof == kAsked || context_.scheduler.room() == 0) return false;
  const Arrival arrival = examine(Carried::in(packet), sa);
  if (!passes(arrival, packet, sa)) return true;
  if (open_if_built(arrival, packet, sa)) {
    sa.stalls.add();
    return true;
  }
  const Epoch epoch = Epoch::of(esp::iv_before(arrival.ciphertext));
  if (sa.epochs->find(epoch) != nullptr) return false;
  if (proof == kAuthentic) {
    sa.epochs->demand(epoch);
  } else {
    verify(arrival, sa, seat);
  }
  return false;
}

void Inbound::note_proof(JobStatus status) {
  using enum PendingQueue::Proof;
  context_.waiting.cipher.give_proof(status == JobStatus::kDone         ? kAuthentic
                                     : status == JobStatus::kAuthFailed ? kForged
                                                                        : kUnanswered);
}

void Inbound::write_off(const Ticket& ticket, const Job& job) {
  const bool only_reads = job.operation == Operation::kVerify;
  if (esn_search_.conclude(ticket, job, JobStatus::kNotDone, !only_reads)) return;
  if (only_reads) return note_proof(JobStatus::kNotDone);
  if (InboundEpochs* epochs = static_cast<InboundSa*>(ticket.sa)->epochs) {
    epochs->release(job.key, false);
  }
  context_.stats.count_drop(ticket.packet, Side::kCipher, Drop::kEngineFailure);
}

// One job at a time.
size_t Inbound::finish_among_probes(const Scheduler::Finished& batch, size_t first) {
  const auto [tickets, jobs, results, failed] = batch;
  if (!esn_search_.conclude(tickets[first], jobs[first], results[first].status, false)) {
    jobs[first].operation == Operation::kOpen
        ? delivery_.finish(tickets[first], jobs[first], results[first])
        : note_proof(results[first].status);
  }
  return first + 1;
}

size_t Inbound::finish(const Scheduler::Finished& batch, size_t first) {
  if (esn_search_.has_probes()) [[unlikely]]
    return finish_among_probes(batch, first);
  // In packets. The engine has written the inner header, which lies across two lines.
  constexpr size_t kAhead = 16;
  const std::span<const Job> jobs = batch.jobs;
  const Ticket* const tickets = batch.tickets.data();
  const JobResult* const results = batch.results.data();
  const auto prefetch = [&](size_t i) {
    prefetch_to_write(tickets[i].packet);
    prefetch_to_write(jobs[i].payload);
    prefetch_to_read(jobs[i].payload + Ipv4Header::kBytes - 1);
  };
  for (size_t i = first; i < std::min(first + kAhead, jobs.size()); ++i) prefetch(i);
  size_t i = first;
  for (; i < jobs.size(); ++i) {
    if (usually(i + kAhead < jobs.size())) prefetch(i + kAhead);
    context_.lookahead.advance(i);
    if (jobs[i].operation == Operation::kOpen) [[likely]] {
      delivery_.finish(tickets[i], jobs[i], results[i]);
    } else if (jobs[i].operation == Operation::kVerify) {
      note_proof(results[i].status);
    } else {
      break;
    }
  }
  return i;
}

}  // namespace warpseal
