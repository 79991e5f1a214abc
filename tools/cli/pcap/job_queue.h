#pragma once

#include <deque>
#include <functional>

#include "pipeline/engine/scheduler.h"
#include "pipeline/io/packet_pool.h"
#include "tools/cli/pcap/capture_writer.h"
#include "tools/cli/pcap/tunnels.h"

namespace warpseal::cli {

// Takes a capture's packets through the scheduler and an engine, and writes them in their order.
// Its methods wait for the engine, and throw if that fails.
class JobQueue {
 public:
  // What a frame keeps, whatever becomes of its packet.
  struct Envelope {
    std::chrono::nanoseconds time;
    std::vector<uint8_t> link_header;
  };
  // For each job in turn. It writes the packet, or counts why not.
  using Finish = std::function<void(Envelope&, const Ticket&, const Job&, JobResult)>;

  JobQueue(Engine& engine, const SchedulerConfig& config, Tunnels& tunnels, CaptureWriter& writer);

  void finish_with(Finish finish) { finish_ = std::move(finish); }
  const PacketPool& pool() const { return pool_; }

  // A buffer whose frame is room for an Ethernet header and a copy of the bytes. After it, there is
  // room for one job.
  rte_mbuf* load(ConstBytes bytes);
  void add(const Job& job, const Ticket& ticket, Envelope envelope);
  // Writes the frame as it is, when its turn comes.
  void pass(const Frame& frame);
  void write(const Envelope& envelope, ConstBytes bytes);

  // Keeps the batches moving meanwhile.
  void wait_until(const std::function<bool()>& is_ready);
  void drain();

 private:
  struct Entry {
    Envelope envelope;
    bool has_job;  // if not, its envelope is the whole frame
  };

  void retire(const Scheduler::Finished& batch);

  Tunnels& tunnels_;
  CaptureWriter& writer_;
  SchedulerSettings settings_;
  PacketPool pool_;
  std::unique_ptr<Attachment> attachment_;
  Scheduler scheduler_;
  Finish finish_;
  std::deque<Entry> entries_;
  std::vector<uint8_t> frame_;
};

}  // namespace warpseal::cli
