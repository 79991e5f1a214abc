// What every engine must do, judged by published packets and by OpenSSL.
#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "common/aligned_memory.h"
#include "common/limits.h"
#include "common/time.h"
#include "pipeline/engine/self_test.h"
#include "tests/support/data.h"
#include "tests/support/engines.h"
#include "tools/testbed/reference_esp.h"

namespace warpseal::test {
namespace {

constexpr size_t kFront = ReferenceEsp::kFrontBytes;

struct Sa {
  KeySlot slot;
  const Suite* suite;
  Data key;
  uint32_t spi;
  bool esn;

  Data seal(const Data& padded, uint64_t sequence, uint64_t iv) const {
    return ReferenceEsp(key, spi, esn).seal(padded, sequence, iv);
  }
};

// A job and what must come of it.
struct Case {
  Job job;
  Data input;
  JobStatus status;
  Data output;
  uint8_t next_header;
};

Job job_for(const Sa& sa, const Data& esp, uint32_t sequence_high, size_t length,
            Operation operation, uint8_t next_header) {
  return {nullptr,
          uint64_t{sequence_high} << 32 | load_be32(&esp[4]),
          load_be64(&esp[8]),
          sa.slot,
          static_cast<uint16_t>(length),
          operation,
          next_header};
}

Case sealing(const Sa& sa, const Data& payload, uint8_t next_header, const Data& esp,
             uint32_t sequence_high) {
  return {job_for(sa, esp, sequence_high, payload.size(), Operation::kSeal, next_header), payload,
          JobStatus::kDone, part(esp, kFront), 0};
}

Case opening(const Sa& sa, const Data& payload, uint8_t next_header, const Data& esp,
             uint32_t sequence_high) {
  const size_t length = esp.size() - kFront - sa.suite->icv_bytes;
  return {job_for(sa, esp, sequence_high, length, Operation::kOpen, 0), part(esp, kFront),
          JobStatus::kDone, payload, next_header};
}

Case refused(const Sa& sa, const Data& esp, uint32_t sequence_high, JobStatus status) {
  Case refusal = opening(sa, {}, 0, esp, sequence_high);
  refusal.status = status;
  return refusal;
}

class Conformance : public EngineTest {
 protected:
  static constexpr size_t kBatches = 4;
  static constexpr size_t kBatchJobs = 100;

  Sa load(const Suite& suite, Data key, uint32_t spi, bool esn) {
    Sa sa{KeySlot{next_slot_++}, &suite, std::move(key), spi, esn};
    engine().load_key(sa.slot, {&suite, sa.key, spi, esn});
    return sa;
  }

  Sa load_random(const Suite& suite, bool esn) {
    return load(suite, noise(suite.key_bytes(), random_()), static_cast<uint32_t>(random_()), esn);
  }

  std::vector<Sa> load_each_kind() {
    std::vector<Sa> sas;
    for (const Suite& suite : all_suites()) {
      for (const bool esn : {false, true}) sas.push_back(load_random(suite, esn));
    }
    return sas;
  }

  void add_both_ways(const Sa& sa, size_t length) {
    const Data payload = noise(length, random_());
    const auto next_header = static_cast<uint8_t>(random_());
    const uint64_t sequence = random_() >> (sa.esn ? 0 : 32);
    const Data esp = sa.seal(ReferenceEsp::with_trailer(payload, next_header), sequence, random_());
    add(sealing(sa, payload, next_header, esp, sequence >> 32));
    add(opening(sa, payload, next_header, esp, sequence >> 32));
  }

  void add(Case one) { cases_.push_back(std::move(one)); }
  void shuffle() { std::shuffle(cases_.begin(), cases_.end(), random_); }

  // Runs the cases, several batches at once, in buffers that are packed as closely as engines
  // allow, at every alignment. Every byte that is not a job's own must stay as it was.
  void run(size_t batch_jobs = kBatchJobs) {
    ASSERT_FALSE(cases_.empty());
    std::vector<size_t> starts;
    size_t end = kJobLineBytes;
    for (const Case& one : cases_) {
      starts.push_back(end + random_() % kJobLineBytes);
      end = round_up(starts.back() + own_bytes(one), kJobLineBytes);
    }
    const AlignedMemory memory(end + kJobLineBytes);
    const Bytes bytes = memory.bytes();
    const Data guards = noise(bytes.size(), random_());
    std::copy(guards.begin(), guards.end(), bytes.begin());
    for (size_t i = 0; i < cases_.size(); ++i) {
      cases_[i].job.payload = &bytes[starts[i]];
      std::copy(cases_[i].input.begin(), cases_[i].input.end(), cases_[i].job.payload);
    }

    const auto attachment = engine().attach(bytes);
    const auto queue = engine().make_queue(kBatches, batch_jobs);
    for (std::span<const Case> rest = cases_; !rest.empty() && !HasFailure();) {
      std::vector<std::span<const Case>> running;
      while (running.size() < kBatches && !rest.empty()) {
        running.push_back(rest.first(std::min(batch_jobs, rest.size())));
        rest = rest.subspan(running.back().size());
        start(*queue, running.size() - 1, running.back());
      }
      for (size_t batch = 0; batch < running.size(); ++batch) check(*queue, batch, running[batch]);
    }

    for (size_t i = 0; i < cases_.size(); ++i) {
      std::copy_n(&guards[starts[i]], own_bytes(cases_[i]), &bytes[starts[i]]);
    }
    EXPECT_TRUE(std::equal(guards.begin(), guards.end(), bytes.begin())) << "a guard byte changed";
    cases_.clear();
  }

 private:
  static size_t own_bytes(const Case& one) { return std::max(one.input.size(), one.output.size()); }

  static void start(EngineQueue& queue, size_t batch, std::span<const Case> cases) {
    for (size_t i = 0; i < cases.size(); ++i) {
      queue.jobs(batch)[i] = cases[i].job;
      queue.results(batch)[i] = {};
    }
    queue.start(batch, cases.size());
  }

  static void check(EngineQueue& queue, size_t batch, std::span<const Case> cases) {
    const Instant deadline = Clock::now() + std::chrono::minutes(1);
    while (queue.poll(batch) == BatchState::kRunning) ASSERT_LT(Clock::now(), deadline);
    ASSERT_EQ(queue.poll(batch), BatchState::kFinished);
    for (size_t i = 0; i < cases.size(); ++i) check(cases[i], queue.results(batch)[i]);
  }

  static void check(const Case& one, JobResult result) {
    SCOPED_TRACE(testing::Message()
                 << (one.job.operation == Operation::kSeal ? "seal " : "open ") << one.job.length
                 << " bytes with key " << static_cast<uint32_t>(one.job.key));
    ASSERT_EQ(result.status, one.status);
    if (one.status != JobStatus::kDone) return;
    ASSERT_EQ(to_hex({one.job.payload, result.length}), to_hex(one.output));
    ASSERT_EQ(result.next_header, one.next_header);
  }

  std::mt19937_64 random_{4303};  // NOLINT(cert-msc51-cpp): failures should repeat
  uint32_t next_slot_ = 0;
  std::vector<Case> cases_;
};

TEST_P(Conformance, PassesItsStartUpTest) {
  EXPECT_NO_THROW(run_known_answer_tests(engine()));
}

TEST_P(Conformance, PublishedPackets) {
  std::ifstream file(shared_folder() / "ciphers" / "esp.json");
  if (!file) GTEST_SKIP() << "no ciphers/esp.json in " << shared_folder();
  const auto published = nlohmann::json::parse(file);
  size_t used = 0;
  for (const auto& vector : published.at("vectors")) {
    if (vector.at("cipher") != "aes-gcm") continue;
    const auto bytes = [&](const char* name) { return hex(vector.at(name).get<std::string>()); };
    const Suite* suite = find_suite("aes" + std::to_string(8 * bytes("key").size()) + "gcm16");
    const Sa sa = load(*suite, bytes("key") + bytes("salt"), load_be32(bytes("spi").data()),
                       vector.at("esn"));
    const uint32_t high = sa.esn ? vector.at("seq_high").get<uint32_t>() : 0;
    add(opening(sa, bytes("payload"), vector.at("next_header"), bytes("esp"), high));
    // A sender may pad more than it must; ours does not.
    if (vector.at("pad_length") < suite->pad_to) {
      add(sealing(sa, bytes("payload"), vector.at("next_header"), bytes("esp"), high));
    }
    ++used;
  }
  EXPECT_GE(used, 19U);
  run();
}

TEST_P(Conformance, EveryLengthUpToTheUsualMtu) {
  for (const Sa& sa : load_each_kind()) {
    for (size_t length = 0; length <= 1500; ++length) add_both_ways(sa, length);
    run();
  }
}

TEST_P(Conformance, EveryLengthOfJumboFrames) {
  const std::vector<Sa> sas = load_each_kind();
  for (size_t length = 1501; length <= limits::kMostMtu; ++length) {
    add_both_ways(sas[length % sas.size()], length);
    if (length % 512 == 0) run();
  }
}

TEST_P(Conformance, TheLongestJob) {
  add_both_ways(load_each_kind().back(), kMostJobBytes - 2);
  run();
}

TEST_P(Conformance, MixedKeysLengthsAndDirectionsInOneBatch) {
  while (true) {
    const std::vector<Sa> sas = load_each_kind();
    for (const Sa& sa : sas) {
      for (const size_t length : {1, 28, 64, 570, 1420, 9000}) add_both_ways(sa, length);
    }
    if (static_cast<size_t>(sas.back().slot) + sas.size() >= kKeySlots) break;
  }
  shuffle();
  run(limits::kMostBatchPackets);
}

TEST_P(Conformance, EveryBatchSize) {
  const Sa sa = load_each_kind().front();
  for (size_t jobs = 1; jobs <= 33; ++jobs) {
    for (size_t i = 0; i < 3 * jobs; ++i) add_both_ways(sa, 40 + i);
    run(jobs);
  }
}

TEST_P(Conformance, AFlippedBitInAnyFieldFailsThatPacketAlone) {
  for (const Sa& sa : load_each_kind()) {
    const uint32_t high = sa.esn ? 7 : 0;
    const Data payload = noise(45, sa.spi);
    const Data esp = sa.seal(ReferenceEsp::with_trailer(payload, 4), uint64_t{high} << 32 | 9, 77);
    // From the sequence number on. The SPI belongs to the key, so it is flipped there.
    for (size_t bit = 32; bit < 8 * esp.size(); ++bit) {
      Data forged = esp;
      forged[bit / 8] ^= 1 << bit % 8;
      add(refused(sa, forged, high, JobStatus::kAuthFailed));
      add(opening(sa, payload, 4, esp, high));
    }
    add(refused(load(*sa.suite, sa.key, sa.spi ^ 0x100, sa.esn), esp, high,
                JobStatus::kAuthFailed));
    add(refused(load(*sa.suite, sa.key, sa.spi, !sa.esn), esp, high, JobStatus::kAuthFailed));
    Data other_salt = sa.key;
    other_salt.back() ^= 1;
    add(refused(load(*sa.suite, other_salt, sa.spi, sa.esn), esp, high, JobStatus::kAuthFailed));
    for (unsigned bit = 0; sa.esn && bit < 32; ++bit) {
      add(refused(sa, esp, high ^ 1U << bit, JobStatus::kAuthFailed));
    }
  }
  run();
}

TEST_P(Conformance, OpensAnyAmountOfPadding) {
  const Sa sa = load_each_kind().front();
  const Data payload = noise(62, 1);
  for (size_t padding = 0; padding <= 255; ++padding) {
    const Data padded = ReferenceEsp::with_trailer(payload, 4, padding);
    add(opening(sa, payload, 4, sa.seal(padded, 1, padding), 0));
  }
  run();
}

TEST_P(Conformance, RefusesAuthenticPacketsWithWrongPadding) {
  const Sa sa = load_each_kind().front();
  for (const char* padded : {"0104", "ff04", "aabb0304", "aabbccdd01030204", "aabbccdd00000204"}) {
    add(refused(sa, sa.seal(hex(padded), 1, 1), 0, JobStatus::kBadPadding));
  }
  run();
}

TEST_P(Conformance, AWipedKeyDoesNothingAndItsSlotCanBeUsedAgain) {
  Sa sa = load_each_kind().front();
  const Data payload = noise(100, 2);
  const Data esp = sa.seal(ReferenceEsp::with_trailer(payload, 4), 1, 1);
  engine().wipe_key(sa.slot);
  Case unsealed = sealing(sa, payload, 4, esp, 0);
  unsealed.status = JobStatus::kNotDone;
  add(unsealed);
  add(refused(sa, esp, 0, JobStatus::kNotDone));
  run();

  sa.key = noise(sa.key.size(), 3);
  engine().load_key(sa.slot, {sa.suite, sa.key, sa.spi, sa.esn});
  add(refused(sa, esp, 0, JobStatus::kAuthFailed));
  add_both_ways(sa, 100);
  run();
}

INSTANTIATE_TEST_SUITE_P(Engines, Conformance, testing::Values("cpu", "kernels_on_host", "gpu"),
                         EngineTest::name);

}  // namespace
}  // namespace warpseal::test
