#include "pipeline/lane/lane.h"

#include <utility>

#include "common/prefetch.h"
#include "pipeline/ipsec/epoch_ring.h"

namespace warpseal {
namespace {

constexpr std::chrono::milliseconds kHousekeepingInterval{1};

}  // namespace

Lane::Lane(const Fabric& fabric, size_t index, NumaNode node)
    : context_(fabric, index, node),
      discovery_(context_),
      host_(context_),
      responder_(context_, host_),
      router_(context_, responder_),
      endpoint_(context_, responder_, router_),
      outbound_(context_, discovery_, responder_, router_),
      inbound_(context_, discovery_, responder_, router_, endpoint_) {
  const size_t lanes = fabric.inboxes.lanes();
  for (const Side side : kSides) {
    // The cipher port's queues are dealt from the last lane down, so that where each port has
    // few, different lanes poll them.
    const size_t first = side == Side::kPlain ? index : lanes - 1 - index;
    const size_t queues = context_.interface(side).port.receive_queues();
    for (size_t queue = first; queue < queues; queue += lanes)
      receive_queues_[side].push_back(queue);
  }
}

bool Lane::step(Instant now) {
  if (was_idle_) {
    context_.scheduler.note_idle(now - context_.now);
  } else if (activity_.rounds.value() != 0) {
    activity_.busy_nanoseconds.add(std::chrono::nanoseconds(now - context_.now).count());
  }
  context_.now = now;
  if (context_.fabric.shared.rcu.latest() != context_.released) [[unlikely]] {
    catch_up();
  }
  bool worked = !context_.waiting.plain.empty() && outbound_.resume();
  worked |= !context_.waiting.cipher.empty() && inbound_.resume();

  // The side that was served goes last next time, so that neither can keep the scheduler full.
  bool arriving = false;
  for (const Side side : {first_side_, opposite(first_side_)}) {
    if (!take_in(side)) continue;
    arriving = true;
    first_side_ = opposite(side);
  }
  context_.scheduler.flush(now, arriving);
  if (!std::exchange(retired_already_, false)) worked |= retire();

  if (now >= next_housekeeping_) keep_house();
  for (const Side side : kSides) {
    context_.handoff[side].flush(now);
    worked |= context_.egress[side].transmitter().flush(now);
  }
  was_idle_ = !worked && !arriving;
  return !was_idle_;
}

// Lets go at once of all that the supervisor has replaced, but for the SAs of packets under way.
// It releases the revision when the last of those has left.
void Lane::catch_up() {
  Rcu& rcu = context_.fabric.shared.rcu;
  if (const uint64_t latest = rcu.latest(); std::exchange(seen_, latest) != latest) {
    const Snapshot* tables = context_.fabric.tables.load(std::memory_order_acquire);
    if (tables != context_.tables) turn_to(*tables);
    outbound_.check_shortcut();
    inbound_.check_shortcut();
  }
  if (releasing_ == context_.released) {
    if (context_.waiting.plain.holds_retired() || context_.waiting.cipher.holds_retired()) return;
    releasing_ = seen_;
    batches_before_release_ = context_.scheduler.batches_begun();
  }
  if (context_.scheduler.batches_retired() < batches_before_release_) return;
  rcu.release(context_.lane, context_.released = releasing_);
}

void Lane::turn_to(const Snapshot& tables) {
  const Snapshot& before = *std::exchange(context_.tables, &tables);
  context_.classifier.use(context_.policies(), context_.tunnels());
  for (const Side side : kSides) {
    if (tables.interfaces[side] != before.interfaces[side]) {
      context_.egress[side].use(context_.interface(side));
    }
  }
  context_.stats.tracer.serve(tables.sessions, context_.lane);
  discovery_.note_new_addresses(before);
  outbound_.follow_tables();
  inbound_.follow_tables();
}

// Takes one burst from the inbox or a receive queue, whichever in turn has one.
bool Lane::take_in(Side side) {
  const size_t most = std::min({context_.scheduler.room(), context_.waiting[side].room(),
                                limits::kMaxRxBurst, context_.fabric.scheduler.batch_packets});
  if (most < limits::kBurst) return false;
  if (context_.egress[opposite(side)].transmitter().is_congested()) return false;

  std::array<rte_mbuf*, limits::kMaxRxBurst> places;
  const Burst room = Burst(places).first(most);
  const std::vector<uint16_t>& queues = receive_queues_[side];
  size_t& source = next_source_[side];
  for (size_t tried = 0; tried <= queues.size(); ++tried) {
    source = source < queues.size() ? source + 1 : 0;
    const bool from_port = source < queues.size();
    if (from_port && context_.handoff[side].is_congested()) continue;
    const Burst packets = from_port ? context_.interface(side).port.receive(queues[source], room)
                                    : context_.handoff[side].take(room);
    if (packets.empty()) continue;
    if (from_port) {
      context_.stats.sides[side].received.add(packets.size());
      context_.stats.tracer.received(side, packets);
    }
    context_.lookahead.begin(packets);
    if (packets.size() > limits::kBurst) {
      retire();  // while the burst is on its way to the cache
      retired_already_ = true;
    }
    side == Side::kPlain ? outbound_.admit(packets, from_port) : inbound_.admit(packets, from_port);
    return true;
  }
  return false;
}

// Up to about as many packets as a step takes in.
bool Lane::retire() {
  const auto finish_batch = [this](const Scheduler::Finished& batch) { finish(batch); };
  size_t retired = 0;
  while (const size_t count = context_.scheduler.retire(context_.now, finish_batch)) {
    retired += count;
    if (retired >= limits::kMaxRxBurst) break;
  }
  return retired != 0;
}

void Lane::finish(const Scheduler::Finished& batch) {
  if (batch.failed) return write_off(batch);
  prefetch_to_write(batch.results.data(), batch.results.size_bytes());
  for (size_t done = 0; done < batch.jobs.size();) {
    const bool sealed = batch.jobs[done].operation == Operation::kSeal;
    done = sealed ? outbound_.finish(batch, done) : inbound_.finish(batch, done);
  }
}

// The buffers are not freed: the engine may still write to them.
void Lane::write_off(const Scheduler::Finished& batch) {
  for (size_t i = 0; i < batch.jobs.size(); ++i) {
    const auto [packet, sa] = batch.tickets[i];
    const Job& job = batch.jobs[i];
    if (job.operation != Operation::kSeal) {
      inbound_.write_off(batch.tickets[i], job);
      continue;
    }
    if (OutboundEpochs* epochs = static_cast<OutboundSa*>(sa)->epochs) epochs->release(job.key);
    context_.stats.count_drop(packet, Side::kPlain, Drop::kEngineFailure);
  }
}

void Lane::keep_house() {
  activity_.rounds.add();
  next_housekeeping_ = context_.now + kHousekeepingInterval;
  for (const Side side : kSides) context_.egress[side].tick(context_.now);
  discovery_.tick();
  endpoint_.tick();
  if (!is_receiving_) return;
  host_.tick();
  inbound_.esn_search().tick();
}

bool Lane::has_work_in_flight() const {
  const auto busy = [this](Side side) {
    return !context_.handoff[side].empty() || !context_.egress[side].transmitter().empty() ||
           !context_.waiting[side].empty();
  };
  return !context_.scheduler.empty() || busy(Side::kPlain) || busy(Side::kCipher);
}

void Lane::abandon() {
  for (const Side side : kSides) {
    context_.handoff[side].drop_all(Drop::kShutdown);
    context_.waiting[side].drop_all(Drop::kShutdown);
    context_.egress[side].neighbours().drop_held(Drop::kShutdown);
    context_.egress[side].transmitter().drop_all(Drop::kShutdown);
  }
  endpoint_.drop_fragments();
  inbound_.esn_search().give_up();
}

size_t Lane::buffers_needed(const SchedulerSettings& scheduler) {
  const size_t for_each_side = limits::kHandoffRingPackets + limits::kHandoffBufferPackets +
                               limits::kBacklogPause + limits::kHeldPackets +
                               limits::kPendingPackets;
  return scheduler.depth * scheduler.batch_packets + 2 * for_each_side + limits::kHeldFragments +
         PacketPool::kCachePerThread;
}

}  // namespace warpseal
