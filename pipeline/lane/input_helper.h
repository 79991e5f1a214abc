#pragma once

#include "pipeline/lane/input_burst.h"
#include "pipeline/lane/parser.h"
#include "pipeline/lane/resolver.h"
#include "pipeline/lane/stats.h"

namespace warpseal {

// Decrypts the inbound bursts that lanes have posted, its own lane's too. It readies the packets
// that only need forwarding, and leaves all else to the owner. It changes nothing in the SA.
class InputHelper {
 public:
  InputHelper(uint32_t lane, InputBursts& bursts, Scheduler& scheduler, Parser& parser,
              FlowCache& flows, Resolver& resolver, IpOutput& output, Stats& stats)
      : lane_(lane),
        bursts_(bursts),
        scheduler_(scheduler),
        parser_(parser),
        flows_(flows),
        resolver_(resolver),
        output_(output),
        stats_(stats) {}

  // It outlives the next call.
  void use(const Spd& spd) { spd_ = &spd; }

  bool has_burst() const { return current_ != nullptr; }
  // From one of these lanes, which take turns. It keeps a burst that it has.
  void claim(uint64_t lanes);
  // Gives the scheduler up to `room` packets of its burst. Returns how many.
  size_t submit(size_t room, Instant now);
  // Completes the run of its jobs that begins at `first`, and returns its end.
  size_t complete(const Scheduler::Finished& batch, size_t first, Instant now);

 private:
  template <class Read>
  void submit(InputBurst& burst, size_t end, const Read& read, Instant now);
  InputBurst::Outcome prepare(const Packet& packet, InputBurst& burst, Instant now);
  bool make_ready(const Ticket& ticket, const Job& job, const JobResult& result,
                  InputBurst::Record& record, Instant now);
  template <PacketType kType>
  bool forward(const Packet& packet, InputBurst::Record& record, Instant now);
  bool has_same_source(const Ticket& ticket, const Job& job, const InputBurst& burst);
  const FlowEntry& look_up(Packet packet, Instant now);

  uint32_t lane_;
  InputBursts& bursts_;
  Scheduler& scheduler_;
  Parser& parser_;
  FlowCache& flows_;
  Resolver& resolver_;
  IpOutput& output_;
  Stats& stats_;
  const Spd* spd_ = nullptr;
  InputBurst* current_ = nullptr;  // it has packets that are not prepared yet
  InputBurst* oldest_ = nullptr;   // these two are of those that have jobs
  InputBurst* newest_ = nullptr;
  int last_owner_ = 0;
  Address source_;  // of the oldest burst's last packet in UDP
  std::optional<uint16_t> source_port_;
};

}  // namespace warpseal
