#include "pipeline/engine/self_test.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "common/aligned_memory.h"
#include "common/hex.h"
#include "common/limits.h"
#include "common/time.h"

namespace warpseal {
namespace {

struct KnownAnswer {
  std::string_view suite;
  std::string_view key;
  bool esn;
  uint64_t sequence_high;
  std::string_view payload;
  std::string_view esp;
};

// draft-mcgrew-gcm-test-01 section 4, cases 1, 7 and 3.
constexpr std::array kKnownAnswers{
    KnownAnswer{
        .suite = "aes128gcm16",
        .key = "4c80cdefbb5d10da906ac73c3613a6342e443b68",
        .esn = true,
        .sequence_high = 0x87654321,
        .payload =
            "45000048699a000080114db7c0a80102c0a801010a9bf15638d301000001000000000000045f7369"
            "70045f756470037369700963796265726369747902646b0000210001",
        .esp = "00004321000000004956ed7e3b244cfefecf537e729d5b07dc30df528dd22b768d1b98736696a6fd"
               "348509fa13ceac34cfa2436f14a3f3cf65925bf1f4a13c5d15b21e1884f5ff6247aeabb786b93bce"
               "61bc17d768fd9732459018148f6cbe722fd04796562dfdb4"},
    KnownAnswer{
        .suite = "aes192gcm16",
        .key = "feffe9928665731c6d6a8f9467308308feffe9928665731ccafebabe",
        .esn = false,
        .sequence_high = 0x0,
        .payload = "45000028a4ad4000400678800a01038f0a010612802306b8cb712602dd6bb03e501016d07568",
        .esp = "0000a5f80000000afacedbaddecaf888a5b1f8066029aea40e598b8122de02420938b3ab33f828e6"
               "87b8858b5bfbdbd0315b27452144cc7795457b9652037f5318027b5b4cd7a636"},
    KnownAnswer{
        .suite = "aes256gcm16",
        .key = "abbccddef00112233445566778899aababbccddef00112233445566778899aab11223344",
        .esn = false,
        .sequence_high = 0x0,
        .payload =
            "4500003069a6400080062690c0a801029389155e0a9e008b2dc57ee0000000007002400020bf0000"
            "020405b401010402",
        .esp = "4a2cbfe3000000020102030405060708ff425c9b724599df7a3bcd510194e00d6a78107f1b0b1cbf"
               "06efae9d65a5d763748a637985771d347f0545659f14e99def842d8eb335f4eecfdbf831824b4c49"
               "15956c96"},
};
constexpr uint8_t kNextHeader = 1;
constexpr size_t kHeaderBytes = 8;

void run_to_end(EngineQueue& queue, size_t count) {
  std::fill_n(queue.results(0).begin(), count, JobResult{});
  queue.start(0, count);
  const Instant deadline = Clock::now() + limits::kBatchTimeout;
  BatchState state = queue.poll(0);
  for (; state == BatchState::kRunning && Clock::now() < deadline; state = queue.poll(0)) {
    std::this_thread::yield();
  }
  if (state != BatchState::kFinished) throw EngineUnavailable("a known-answer test did not finish");
}

bool passes(Engine& engine, EngineQueue& queue, Bytes memory, const KnownAnswer& answer) {
  const Suite& suite = *find_suite(answer.suite);
  const auto key = from_hex(answer.key).value();
  const auto payload = from_hex(answer.payload).value();
  const auto esp = from_hex(answer.esp).value();
  const ConstBytes sealed = ConstBytes(esp).subspan(kHeaderBytes + suite.iv_bytes);
  engine.load_key(KeySlot{0}, {&suite, key, load_be32(esp.data()), answer.esn});

  const auto add_job = [&](size_t index, Operation operation, ConstBytes input, size_t length) {
    uint8_t* place = &memory[index * 4096 + 14];
    std::copy(input.begin(), input.end(), place);
    queue.jobs(0)[index] = {.payload = place,
                            .sequence = answer.sequence_high << 32 | load_be32(&esp[4]),
                            .iv = load_be64(&esp[kHeaderBytes]),
                            .key = KeySlot{0},
                            .length = static_cast<uint16_t>(length),
                            .operation = operation,
                            .next_header = kNextHeader};
    return place;
  };
  const size_t text_bytes = sealed.size() - suite.icv_bytes;
  const uint8_t* our_sealed = add_job(0, Operation::kSeal, payload, payload.size());
  const uint8_t* our_opened = add_job(1, Operation::kOpen, sealed, text_bytes);
  add_job(2, Operation::kOpen, sealed, text_bytes)[sealed.size() - 1] ^= 1;
  run_to_end(queue, 3);
  engine.wipe_key(KeySlot{0});

  const auto results = queue.results(0);
  const auto gave = [](const JobResult& result, const uint8_t* output, ConstBytes expected) {
    return result.status == JobStatus::kDone && result.length == expected.size() &&
           std::equal(expected.begin(), expected.end(), output);
  };
  return gave(results[0], our_sealed, sealed) && gave(results[1], our_opened, payload) &&
         results[1].next_header == kNextHeader && results[2].status == JobStatus::kAuthFailed;
}

}  // namespace

void run_known_answer_tests(Engine& engine) {
  const AlignedMemory memory(kHugePageBytes);
  const auto attachment = engine.attach(memory.bytes());
  const auto queue = engine.make_queue(1, 3);
  for (const KnownAnswer& answer : kKnownAnswers) {
    if (!passes(engine, *queue, memory.bytes(), answer)) {
      throw EngineUnavailable(fmt::format("it failed the known-answer test for {}", answer.suite));
    }
  }
}

}  // namespace warpseal
