// What a lane asks of an engine for one packet. Plain data: the GPU reads these records directly.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpseal {

enum class KeySlot : uint32_t {};

enum class Operation : uint8_t {
  kSeal,  // append the ESP trailer, encrypt, append the ICV
  kOpen,  // check the ICV that follows the payload, decrypt, take the trailer off
};

// An engine may rewrite, with the same values, the rest of each line that a payload and its ICV
// touch. So two jobs in flight never share a line, and nobody else writes to one meanwhile.
inline constexpr size_t kJobLineBytes = 128;
inline constexpr size_t kMostJobBytes = 10240;

struct alignas(16) Job {
  uint8_t* payload;   // just after the IV, at any alignment, in memory attached to the engine
  uint64_t sequence;  // with its high half under ESN
  uint64_t iv;        // the wire's bytes, read as a big-endian number
  KeySlot key;
  uint16_t length;  // kSeal: without the trailer; kOpen: with it, so at least 2
  Operation operation;
  uint8_t next_header;  // kSeal only
};
static_assert(sizeof(Job) == 32);

// After any status but kDone, the payload's bytes mean nothing and must not be used.
enum class JobStatus : uint8_t { kNotDone = 0, kDone, kAuthFailed, kBadPadding };

struct alignas(4) JobResult {
  JobStatus status;
  uint8_t next_header;  // kOpen only
  uint16_t length;      // kSeal: with the trailer and ICV; kOpen: without them
};
static_assert(sizeof(JobResult) == 4);

}  // namespace warpseal
