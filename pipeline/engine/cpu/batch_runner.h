#pragma once

#include <vector>

#include "pipeline/engine/cpu/key.h"

namespace warpseal::cpu {

// Runs batches on the calling thread, without allocating. GCM goes packet by packet. The rest goes
// step by step over the whole batch, since serial ciphers and hashes are fast only on many packets
// at once.
class BatchRunner {
 public:
  BatchRunner(std::span<const Key> keys, bulk::Path path, size_t max_jobs);

  void run(std::span<const Job> jobs, std::span<JobResult> results);

 private:
  struct Task {
    const Key* key;
    const Job* job;
    JobResult* result;  // until the end, kDone stands for "so far, so good"
    uint32_t length;    // with the trailer
    GcmInputs inputs;
    Block found_icv;
    Block right_icv;

    bool is_sealing() const { return job->operation == Operation::kSeal; }
    bool is_sound() const { return result->status == JobStatus::kDone; }
    Bytes text() const { return {job->payload, length}; }
    uint8_t* icv() const { return job->payload + length; }
  };

  static Task begin(const Key& key, const Job& job, JobResult& result);
  static void settle_icv(Task& task);
  static void end(const Task& task);

  void run_seed_gcm(Task& task) const;
  void submit_chacha_poly(Task& task);
  void submit_aes(Task& task);
  void submit_hmac(Task& task);
  void authenticate(bool sealing);
  void crypt();

  IMB_JOB& next_library_job(Task& task);
  void submit();
  void flush();

  std::span<const Key> keys_;
  Library library_;
  const bulk::Routines& routines_;
  std::vector<Task> tasks_;
  std::vector<bulk::SeedChain> seed_chains_;
  std::vector<bulk::SealPiece> seal_pieces_;
};

}  // namespace warpseal::cpu
