#include "pipeline/lane/input_helper.h"

#include <utility>

#include "pipeline/lane/decryptor.h"

namespace warpseal {

using enum InputBurst::Outcome;

void InputHelper::claim(uint64_t lanes) {
  if (current_ != nullptr) return;
  while (lanes != 0 && current_ == nullptr) {
    last_owner_ = (last_owner_ + 1 + std::countr_zero(std::rotr(lanes, last_owner_ + 1))) % 64;
    lanes ^= uint64_t{1} << last_owner_;
    current_ = bursts_.rings[last_owner_].claim();
  }
  if (current_ == nullptr) return;
  current_->helper = lane_;
  current_->prepared = current_->unprocessed = current_->completed = 0;
}

[[gnu::noinline]] const FlowEntry& InputHelper::look_up(Packet packet, Instant now) {
  return resolver_.look_up(packet, now);
}

WARPSEAL_HOT InputBurst::Outcome InputHelper::prepare(const Packet& packet, InputBurst& burst,
                                                      Instant now) {
  const Bytes esp(packet.esp, packet.esp_length);
  const esp::InputGrant& grant = burst.grant;
  if (!usually(esp::spi_of(esp) == grant.spi)) return kOtherTraffic;
  const FlowEntry& flow =
      usually(flows_.is_first_hit(packet)) ? *packet.flow : look_up(packet, now);
  Scheduler& scheduler = scheduler_;
  Job& job = scheduler.next_job();
  if (!usually(flow.sa == burst.sa) || !usually(!esp::prepare_input(grant, esp, job)) ||
      (!often(!grant.has_epochs) && !usually(grant.use_epoch_key(job)))) {
    return kDeferred;
  }
  Decryptor::submit(scheduler, packet, *burst.sa, Ticket::kHelperInput, now);
  return kSubmitted;
}

template <class Read>
void InputHelper::submit(InputBurst& burst, size_t end, const Read& read, Instant now) {
  const Prefetcher prefetcher(Burst(burst.packets).first(burst.count).subspan(burst.prepared),
                              parser_.take_need_for_second_line(Role::kCipher));
  for (size_t i = std::exchange(burst.prepared, end); i < end; ++i) {
    prefetcher.advance_to(&burst.packets[i], Role::kCipher);
    InputBurst::Outcome outcome = kDeferred;
    Packet packet;
    packet.mbuf = burst.packets[i];
    read(packet, [&]<class Kind>(const Packet& parsed, Kind) WARPSEAL_HOT_LAMBDA {
      outcome = Kind::kIsEsp ? prepare(parsed, burst, now) : kOtherTraffic;
    });
    burst.records[i].outcome = outcome;
  }
}

size_t InputHelper::submit(size_t room, Instant now) {
  InputBurst& burst = *current_;
  const size_t end = std::min(burst.count, burst.prepared + room);
  const size_t packets = end - burst.prepared;
  const uint64_t jobs_before = scheduler_.jobs_added();
  if (burst.port) {
    const Interface* const* by_vlan = output_.topology().ports()[*burst.port].by_vlan.data();
    const auto read = [&](Packet& packet, const auto& next) WARPSEAL_HOT_LAMBDA {
      parser_.read_frame<Role::kCipher>(packet, by_vlan, next);
    };
    submit(burst, end, read, now);
  } else {
    const auto read = [&](Packet& packet, const auto& next)
                          WARPSEAL_HOT_LAMBDA { parser_.read_queued<Role::kCipher>(packet, next); };
    submit(burst, end, read, now);
  }
  const size_t jobs = scheduler_.jobs_added() - jobs_before;
  if (burst.jobs == 0 && jobs != 0) {
    burst.next_of_helper = nullptr;
    (oldest_ == nullptr ? oldest_ : newest_->next_of_helper) = &burst;
    newest_ = &burst;
  }
  burst.jobs += jobs;
  burst.unprocessed += packets - jobs;
  if (end != burst.count) return jobs;
  current_ = nullptr;
  if (burst.jobs == 0) burst.is_done.store(true, std::memory_order_release);
  return jobs;
}

// What Lane::forward() does for a packet that needs none of its exceptions, but for the SA's part.
template <PacketType kType>
WARPSEAL_HOT bool InputHelper::forward(const Packet& packet, InputBurst::Record& record,
                                       Instant now) {
  const FlowEntry& flow =
      usually(flows_.is_first_hit(packet)) ? *packet.flow : look_up(packet, now);
  if (!usually(flow.action == FlowAction::kForward)) return false;
  const Bytes bytes = packet.bytes();
  Adjacency* const adjacency = flow.adjacency;
  if (adjacency == nullptr) [[unlikely]] {
    if (IpPacket(bytes).may_leave_its_link())
      output_.solicit(VrfId{flow.detail}, IpPacket(bytes), now);
    return false;
  }
  if (!usually(packet.syn == 0) || !usually(bytes.size() <= adjacency->mtu) ||
      !usually(ttl_of<kType>(bytes) > 1) || esp::merge_ecn(packet.outer_tos, packet.ip())) {
    return false;
  }
  if (!often(flow.policy == FlowEntry::kNotCounted)) {
    spd_->count(flow.policy, lane_, Direction::kInbound).add(bytes.size());
  }
  decrement_ttl<kType>(bytes);
  adjacency->write(packet.mbuf, bytes, ethernet::type_of_ip(kType == PacketType::kIpv6));
  record.length = bytes.size();
  record.port = adjacency->port;
  return true;
}

WARPSEAL_HOT bool InputHelper::make_ready(const Ticket& ticket, const Job& job,
                                          const JobResult& result, InputBurst::Record& record,
                                          Instant now) {
  if (stats_.tracer.is_tracing() && TraceMark::of(ticket.packet) != 0) return false;
  Packet packet;
  Decryptor::begin_record(packet, ticket, job);
  bool is_ready = false;
  parser_.read_decrypted(packet, {job.payload, result.length}, result.next_header,
                         [&]<class Kind>(const Packet& parsed, Kind) WARPSEAL_HOT_LAMBDA {
                           is_ready = forward<Kind::kType>(parsed, record, now);
                         });
  return is_ready;
}

// The owner follows a NAT's mapping, so it has to see a burst's first source and each change.
bool InputHelper::has_same_source(const Ticket& ticket, const Job& job, const InputBurst& burst) {
  const Address source = IpPacket({job.payload - ticket.udp_offset, kIpv6HeaderBytes}).source();
  const uint16_t port = esp::udp_source_port(burst.grant.framing, job);
  if (usually(source_port_ == port && source_ == source)) return true;
  source_ = source;
  source_port_ = port;
  return false;
}

size_t InputHelper::complete(const Scheduler::Finished& batch, size_t first, Instant now) {
  InputBurst& burst = *oldest_;
  const size_t most = std::min(batch.jobs.size(), first + burst.jobs);
  const auto prefetch = [&](size_t i) WARPSEAL_HOT_LAMBDA {
    if (i < most) Decryptor::prefetch_decrypted(batch.tickets[i], batch.jobs[i]);
  };
  for (size_t i = 0; i < Decryptor::kCompletionAhead; ++i) prefetch(first + i);

  size_t i = first;
  size_t place = burst.completed;
  for (; i < most && batch.tickets[i].purpose == Ticket::kHelperInput; ++i, ++place) {
    prefetch(i + Decryptor::kCompletionAhead);
    while (!usually(burst.records[place].outcome == kSubmitted)) ++place;
    InputBurst::Record& record = burst.records[place];
    const Ticket& ticket = batch.tickets[i];
    const Job& job = batch.jobs[i];
    const JobResult& result = batch.results[i];
    record.sequence = job.sequence;
    if (!usually(!batch.failed)) {  // the engine may still write to it, so it is not freed
      burst.sa->count_drop(Direction::kInbound);
      stats_.count_drop(ticket.packet, Direction::kInbound, Drop::kEngineFailure);
      record.outcome = kDropped;
    } else if (usually(result.status == JobStatus::kDone) && often(!burst.grant.is_layer2) &&
               (often(ticket.udp_offset == 0) || has_same_source(ticket, job, burst)) &&
               usually(make_ready(ticket, job, result, record, now))) {
      record.outcome = kReady;
    } else {
      burst.finished[place] = {job, ticket, result};
      burst.finished[place].job.key = burst.grant.key;  // the grant releases its epoch
      burst.finished[place].ticket.purpose = Ticket::kInput;
      record.outcome = kDecrypted;
    }
    if (!often(!burst.grant.has_epochs) && !batch.failed && esp::is_authentic(result)) {
      burst.grant.note_authentic(job.key);
    }
  }
  burst.completed = place;
  burst.jobs -= i - first;
  if (burst.jobs != 0) return i;
  oldest_ = burst.next_of_helper;
  source_port_.reset();
  if (&burst != current_) burst.is_done.store(true, std::memory_order_release);
  return i;
}

}  // namespace warpseal
