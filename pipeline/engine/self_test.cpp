#include "pipeline/engine/self_test.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/aligned_memory.h"
#include "common/hex.h"
#include "pipeline/engine/run_to_end.h"

namespace warpseal {
namespace {

// One packet in each suite. The ICV in the suite's row covers all of the ciphertext.
constexpr uint32_t kSpi = 0x1001;
constexpr uint64_t kSequence = 0x5'0000'0009;
constexpr std::array<uint64_t, 2> kIv{0xa1a2a3a4a5a6a7a8, 0x0102030405fffffe};
constexpr uint8_t kNextHeader = 4;
constexpr auto kPattern = [] {
  std::array<uint8_t, 1101> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<uint8_t>(7 * i + 1);
  return bytes;
}();
constexpr size_t kAuthKeyAt = 64;  // in the pattern, which is the payload and begins with the key

bool passes(Engine& engine, EngineQueue& queue, const TestBuffers& buffers, const Suite& suite) {
  const ConstBytes pattern = kPattern;
  const auto epoch_key = from_hex(suite.self_test_epoch_key).value();
  engine.load_key(KeySlot{0},
                  {&suite, suite.has_epochs() ? epoch_key : pattern.first(suite.key_bytes()),
                   pattern.subspan(kAuthKeyAt, suite.auth_key_bytes()), kSpi, true});

  const auto add_job = [&](size_t index, Operation operation, ConstBytes input, size_t length) {
    uint8_t* payload = buffers[index] + 50;
    uint8_t* header = payload - suite.iv_bytes - kEspHeaderBytes;
    store_be64(header, uint64_t{kSpi} << 32 | static_cast<uint32_t>(kSequence));
    store_be64(header + kEspHeaderBytes, kIv[0]);
    store_be64(payload - 8, kIv[1]);
    std::copy(input.begin(), input.end(), payload);
    queue.jobs(0)[index % 2] = {
        payload,   kSequence,  kIv[1], KeySlot{0}, static_cast<uint16_t>(length),
        operation, kNextHeader};
    return payload;
  };
  const auto results = queue.results(0);
  const uint8_t* sealed_at = add_job(2, Operation::kSeal, pattern, pattern.size());
  run_to_end(queue, 1);
  const ConstBytes sealed(sealed_at, results[0].length);
  if (results[0].status != JobStatus::kDone || !to_hex(sealed).ends_with(suite.self_test_icv))
    return false;

  const size_t text_bytes = sealed.size() - suite.icv_bytes();
  const uint8_t* opened = add_job(0, Operation::kOpen, sealed, text_bytes);
  add_job(1, Operation::kOpen, sealed, text_bytes)[sealed.size() - 1] ^= 1;
  run_to_end(queue, 2);
  return results[0].status == JobStatus::kDone && results[0].next_header == kNextHeader &&
         std::ranges::equal(ConstBytes(opened, results[0].length), pattern) &&
         results[1].status == JobStatus::kAuthFailed;
}

}  // namespace

void run_known_answer_tests(Engine& engine) {
  const AlignedMemory memory(kHugePageBytes);
  const auto attachment = engine.attach(memory.bytes());
  uint8_t* const start = memory.bytes().data();
  run_known_answer_tests(engine, {start, start + 4096, start + 8192});
}

void run_known_answer_tests(Engine& engine, const TestBuffers& buffers) {
  const auto queue = engine.make_queue({1, 2});
  for (const Suite& suite : all_suites()) {
    if (!passes(engine, *queue, buffers, suite)) {
      throw EngineUnavailable(fmt::format("it failed the known-answer test for {}", suite.name));
    }
  }
  engine.wipe_key(KeySlot{0});
}

}  // namespace warpseal
