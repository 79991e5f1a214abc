// One warp seals or opens one AES-GCM ESP packet (RFC 4106). See staging.h for `Warp`.
#pragma once

#include "cipher/ghash.h"
#include "gpu/device_key.h"
#include "gpu/staging.h"
#include "pipeline/engine/trailer.h"

namespace warpseal::gpu {

inline constexpr uint32_t kGcmPadTo = 4;
static_assert(GcmKey::kPowers == kWarpLanes);

// The AES table with one copy for each bank of shared memory: entry x of lane l is word 32 x + l.
// A lane reads only its own bank, so no index can cause a conflict.
inline constexpr uint32_t kBankedTableWords = 256 * kWarpLanes;

struct BankedLookup {
  const uint32_t* lane_column;
  WARPSEAL_PORTABLE uint32_t operator()(uint32_t x) const { return lane_column[x * kWarpLanes]; }
};

// One lane's part of the counter mode and of the tag.
//
// GHASH reads the AAD block, the ciphertext blocks and the length block. They are dealt to the
// lanes so that the length block falls to lane 31. Each lane then folds its blocks with H^32 and
// ends with H^(32 - lane), and the lanes' sums add up to the hash. The lane with the length block
// has no text to encrypt, so it makes the tag's mask.
WARPSEAL_PORTABLE Block crypt_and_hash(const DeviceKey& key, const Job& job, uint8_t* text,
                                       uint32_t length, const uint32_t* table, uint32_t lane) {
  const auto blocks = static_cast<int>((length + kBlockBytes - 1) / kBlockBytes);
  const auto sequence_high = static_cast<uint32_t>(job.sequence >> 32);
  const auto sequence_low = static_cast<uint32_t>(job.sequence);
  const bool esn = key.esn != 0;
  Block counter{key.salt, swap_bytes(static_cast<uint32_t>(job.iv >> 32)),
                swap_bytes(static_cast<uint32_t>(job.iv)), 0};

  Block sum{};
  Block keystream{};
  WARPSEAL_KEEP_LOOP
  for (int passes_left = (blocks + 1) / int{kWarpLanes}; passes_left >= 0; --passes_left) {
    const int index = blocks - (passes_left + 1) * int{kWarpLanes} + 1 + static_cast<int>(lane);
    counter[3] = swap_bytes(index == blocks ? 1 : index + 2);
    keystream = aes::encrypt(key.gcm.cipher, BankedLookup{table + lane}, counter);

    Block hashed{};
    if (index == blocks) {
      hashed = {0, esn ? 96U : 64U, 0, length * 8};
    } else if (index == -1) {
      hashed = {key.spi, esn ? sequence_high : sequence_low, esn ? sequence_low : 0, 0};
    } else if (index >= 0) {
      const uint32_t at = index * kBlockBytes;
      const Block input = load_block(text + at);
      const Block output = input ^ first_bytes(keystream, length - at);
      store_block(text + at, output);
      const bool sealing = job.operation == Operation::kSeal;
      hashed = swap_bytes(first_bytes(sealing ? output : input, length - at));
    }
    sum = ghash::multiply(sum ^ hashed, key.gcm.hash_powers[passes_left == 0 ? lane : 0]);
  }
  return lane == kWarpLanes - 1 ? swap_bytes(sum) ^ keystream : swap_bytes(sum);
}

// Every lane gets the result. A packet that fails to open is left as it came.
template <class Warp>
WARPSEAL_PORTABLE JobResult run_gcm_job(const Warp& warp, const DeviceKey& key, const Job& job,
                                        const uint32_t* table, Block* stage) {
  if (key.loaded == 0) return {};
  const bool sealing = job.operation == Operation::kSeal;
  const uint32_t length = sealing ? padded_length(job.length, kGcmPadTo) : job.length;
  const StagedPacket packet(job.payload, stage);
  uint8_t* text = packet.payload();

  packet.fetch(warp, length + kBlockBytes);
  warp.each([&](uint32_t lane) {
    if (sealing && lane == 0) write_trailer(text, job.length, length, job.next_header);
  });
  const Block tag = warp.xor_all(
      [&](uint32_t lane) { return crypt_and_hash(key, job, text, length, table, lane); });

  if (sealing) {
    warp.each([&](uint32_t lane) {
      if (lane == 0) store_block(text + length, tag);
    });
    packet.write_back(warp, length + kBlockBytes);
    return {JobStatus::kDone, 0, static_cast<uint16_t>(length + kBlockBytes)};
  }
  const Block difference = tag ^ load_block(text + length);
  if ((difference[0] | difference[1] | difference[2] | difference[3]) != 0) {
    return {JobStatus::kAuthFailed, 0, 0};
  }
  packet.write_back(warp, length);
  return read_trailer(text, length);
}

}  // namespace warpseal::gpu
