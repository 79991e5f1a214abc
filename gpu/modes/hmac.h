// The ICV of the suites that have an HMAC (RFC 4303 sections 3.3.2.1 and 3.4.4.1). It is serial, so
// each packet gets one thread.
#pragma once

#include "cipher/sha.h"
#include "gpu/tile.h"

namespace warpseal::gpu {

// Bytes `at` to `at + 16` of a message that is followed by SHA's one bit and zeros.
WARPSEAL_PORTABLE Block padded_block(const uint8_t* message, uint32_t length, uint32_t at) {
  if (at + kBlockBytes <= length) return swap_bytes(load_block(message + at));
  if (at > length) return {};
  const uint32_t left = length - at;
  Block block = first_bytes(load_block(message + at), left);
  WARPSEAL_UNROLL
  for (uint32_t i = 0; i < 4; ++i) block[i] |= left / 4 == i ? 0x80U << (left % 4 * 8) : 0;
  return swap_bytes(block);
}

// The first 16 bytes. The outer hash is the loop's last pass, so that the code holds the
// compression function once.
template <class Hash>
WARPSEAL_PORTABLE Block hmac(const HmacKey& key, const uint8_t* message, uint32_t length) {
  constexpr uint32_t kShaBytes = sizeof(ShaBlock<>);
  const uint32_t inner_blocks = (length + 8) / kShaBytes + 1;
  std::array<uint32_t, Hash::kWords> state{};
  WARPSEAL_UNROLL
  for (unsigned i = 0; i < Hash::kWords; ++i) state[i] = key.inner[i];

  WARPSEAL_KEEP_LOOP
  for (uint32_t pass = 0; pass <= inner_blocks; ++pass) {
    ShaBlock<> words{};
    if (pass < inner_blocks) {
      WARPSEAL_UNROLL
      for (unsigned part = 0; part < 4; ++part) {
        const Block block = padded_block(message, length, pass * kShaBytes + part * kBlockBytes);
        WARPSEAL_UNROLL
        for (unsigned i = 0; i < 4; ++i) words[4 * part + i] = block[i];
      }
      if (pass + 1 == inner_blocks) words[15] = 8 * (kShaBytes + length);
    } else {
      WARPSEAL_UNROLL
      for (unsigned i = 0; i < Hash::kWords; ++i) {
        words[i] = state[i];
        state[i] = key.outer[i];
      }
      words[Hash::kWords] = 0x80000000;
      words[15] = 8 * (kShaBytes + 4 * Hash::kWords);
    }
    Hash::compress(state, words);
  }
  return swap_bytes(Block{state[0], state[1], state[2], state[3]});
}

// Returns kDone for an ICV that was written, or was found to be right.
WARPSEAL_PORTABLE JobStatus write_or_check_icv(const Tile& tile, uint32_t job, uint8_t* text) {
  const DeviceKey& key = tile.key(job);
  const uint32_t length = tile.length(job);
  uint8_t* icv = text + length;
  const Block received = load_block(icv);
  // Under ESN the sequence number's high half is hashed after the text.
  store_block(icv, {swap_bytes(static_cast<uint32_t>(tile.jobs[job].sequence >> 32)), 0, 0, 0});
  const uint8_t* message = text - key.front_bytes;
  const uint32_t hashed = key.front_bytes + length + (key.esn ? 4 : 0);
  Block computed{};
  const bool has_hmac = visit_hmac(key.hmac, [&](auto row) {
    using Row = decltype(row);
    static_assert(Row::kIcvBytes <= kBlockBytes, "a stage has no room for this ICV");
    computed = hmac<typename Row::Hash>(key.hmac_key, message, hashed);
  });
  if (!has_hmac) return JobStatus::kNotDone;
  const Block difference = first_bytes(received ^ computed, key.icv_bytes);
  store_block(icv, tile.is_sealing(job) ? received ^ difference : received);
  return tile.is_sealing(job) || is_zero(difference) ? JobStatus::kDone : JobStatus::kAuthFailed;
}

WARPSEAL_PORTABLE StagedPacket whole_packet(const Tile& tile, uint32_t job) {
  return tile.packet(job, tile.key(job).front_bytes);
}

// The text of a job that the cipher should work on, or null.
WARPSEAL_PORTABLE uint8_t* text_to_crypt(const Tile& tile, uint32_t job) {
  return job < tile.count && tile.in_progress[job] ? whole_packet(tile, job).payload() : nullptr;
}

// Checks the packets to be opened, calls `crypt()`, and signs those to be sealed. Only deliver()
// marks a sealed or opened packet done.
template <class Team, class Crypt>
WARPSEAL_PORTABLE void run_hmac_tile(const Team& team, const Tile& tile, const Crypt& crypt) {
  team.each_warp(tile.count, [&](const auto& warp, uint32_t job) {
    if (tile.can_run(job)) tile.fetch(warp, job, whole_packet(tile, job));
  });
  WARPSEAL_KEEP_LOOP
  for (uint32_t pass = 0; pass < 2; ++pass) {
    team.each_thread([&](uint32_t job) {
      if (job >= tile.count) return;
      if (pass == 0) tile.in_progress[job] = tile.can_run(job);
      if (!tile.in_progress[job] || tile.is_sealing(job) != (pass == 1)) return;
      const JobStatus status = write_or_check_icv(tile, job, whole_packet(tile, job).payload());
      if (status == JobStatus::kDone && tile.jobs[job].operation != Operation::kVerify) return;
      tile.results[job].status = status;
      tile.in_progress[job] = false;
    });
    if (pass == 0) crypt();
  }
  const uint32_t lines = tile.count * (tile.jobs[0].length / kJobLineBytes + 1);
  team.each_warp_writing(tile.count, lines, [&](const auto& warp, uint32_t job) {
    if (text_to_crypt(tile, job) != nullptr) tile.deliver(warp, job, whole_packet(tile, job));
  });
}

}  // namespace warpseal::gpu
