#include "tools/bench/ciphers_bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "cipher/bulk/bulk.h"
#include "common/limits.h"
#include "common/time.h"
#include "pipeline/ipsec/random.h"
#include "tools/testbed/reference_cipher.h"

namespace warpseal::bench {
namespace {

// As the CPU engine meets them: a batch of 1,420-byte packets, each with its trailer and an IV.
constexpr size_t kPackets = limits::kBurst;
constexpr size_t kPacketBytes = 1420;
constexpr size_t kTextBytes = 1424;

struct Packet {
  std::array<uint8_t, 16> iv;
  std::array<uint8_t, kTextBytes> text;

  Block counter(uint32_t salt) const {
    return {salt, load_native<uint32_t>(&iv[8]), load_native<uint32_t>(&iv[12]), swap_bytes(1)};
  }
  bool operator==(const Packet&) const = default;
};

using Batch = std::vector<Packet>;
using Cipher = std::function<void(Batch&)>;

struct Contest {
  std::string name;
  Cipher ours;
  std::string peer_name;
  Cipher peer;
};

Cipher from_library(std::string_view suite, ConstBytes key, size_t iv_bytes, bool encrypt) {
  const std::shared_ptr cipher = make_reference_cipher(suite, key);
  return [=](Batch& batch) {
    for (Packet& packet : batch) {
      cipher->crypt({encrypt, ConstBytes(packet.iv).last(iv_bytes), {}, packet.text, {}});
    }
  };
}

class Contestants {
 public:
  Contestants() {
    fill_randomly(key_);
    seed::expand_key(key(16), seed_);
    routines_.seal_expand_key(key(20), seal_);
    pilsung::expand_key(key_, pilsung_);
  }

  std::vector<Contest> contests() {
    return {{"SEED-CTR", [this](Batch& batch) { seed_ctr(batch); }, "OpenSSL",
             from_library("seedctr", key(20), 8, true)},
            {"SEED-CBC encrypt", [this](Batch& batch) { seed_cbc_encrypt(batch); }, "OpenSSL",
             from_library("seed", key(16), 16, true)},
            {"SEED-CBC decrypt", [this](Batch& batch) { seed_cbc_decrypt(batch); }, "OpenSSL",
             from_library("seed", key(16), 16, false)},
            {"SEAL", [this](Batch& batch) { seal(batch); }, "Crypto++",
             from_library("seal", key(20), 16, true)},
            {"Pilsung-CTR", pilsung_ctr(routines_), "our portable code",
             pilsung_ctr(bulk::routines(bulk::Path::kPortable))}};
  }

 private:
  ConstBytes key(size_t bytes) const { return ConstBytes(key_).first(bytes); }

  void seed_ctr(Batch& batch) const {
    const auto salt = load_native<uint32_t>(&key_[16]);
    for (Packet& packet : batch) routines_.seed_ctr(seed_, packet.counter(salt), packet.text);
  }

  void seed_cbc_encrypt(Batch& batch) const {
    std::array<bulk::SeedChain, kPackets> chains{};
    for (size_t i = 0; i < kPackets; ++i) chains[i] = {&seed_, batch[i].text};
    routines_.seed_cbc_encrypt(chains);
  }

  void seed_cbc_decrypt(Batch& batch) const {
    for (Packet& packet : batch) routines_.seed_cbc_decrypt({&seed_, packet.text});
  }

  void seal(Batch& batch) const {
    std::array<bulk::SealPiece, 2 * kPackets> pieces{};
    for (size_t i = 0; i < kPackets; ++i) {
      const Bytes text = batch[i].text;
      const uint32_t index = index_in_epoch(load_be64(&batch[i].iv[8]));
      pieces[i] = {&seal_, text.first(seal::kBlockBytes), index, 0};
      pieces[kPackets + i] = {&seal_, text.subspan(seal::kBlockBytes), index, 1};
    }
    routines_.seal(pieces);
  }

  Cipher pilsung_ctr(const bulk::Routines& routines) const {
    return [this, &routines](Batch& batch) {
      for (Packet& packet : batch) routines.pilsung_ctr(pilsung_, packet.counter(0), packet.text);
    };
  }

  const bulk::Routines& routines_ = bulk::routines(bulk::best_path());
  std::array<uint8_t, 32> key_{};
  seed::Key seed_{};
  seal::Key seal_{};
  pilsung::Key pilsung_{};
};

double time_gbps(const Cipher& cipher, Batch& batch) {
  const Instant start = Clock::now();
  size_t bytes = 0;
  for (; Clock::now() - start < std::chrono::milliseconds(30); bytes += kPackets * kPacketBytes)
    cipher(batch);
  return 8e-9 * static_cast<double>(bytes) / in_seconds(Clock::now() - start);
}

// Ours and the peer's: medians of rounds in which they take turns.
std::pair<double, double> compare(const Contest& contest) {
  Batch batch(kPackets);
  fill_randomly({reinterpret_cast<uint8_t*>(batch.data()), kPackets * sizeof(Packet)});
  Batch copy = batch;
  contest.ours(batch);
  contest.peer(copy);
  if (batch != copy) throw std::runtime_error(contest.name + " differs from " + contest.peer_name);

  constexpr size_t kRounds = 5;
  std::array<double, kRounds> ours{};
  std::array<double, kRounds> peers{};
  for (size_t round = 0; round < kRounds; ++round) {
    ours[round] = time_gbps(contest.ours, batch);
    peers[round] = time_gbps(contest.peer, batch);
  }
  std::ranges::sort(ours);
  std::ranges::sort(peers);
  return {ours[kRounds / 2], peers[kRounds / 2]};
}

}  // namespace

std::string run_ciphers_bench(bool json) {
  const std::string_view path = bulk::name_of(bulk::best_path());
  std::string text =
      fmt::format("One core with {}, cipher alone, {} B, in cache\n", path, kPacketBytes);
  nlohmann::ordered_json results;
  Contestants contestants;
  for (const Contest& contest : contestants.contests()) {
    const auto [ours, peers] = compare(contest);
    text += fmt::format("  {:<17}{:6.2f} Gbps, {:4.1f} times {} at {:.2f}\n", contest.name, ours,
                        ours / peers, contest.peer_name, peers);
    results.push_back({{"cipher", contest.name},
                       {"gbps", ours},
                       {"peer", contest.peer_name},
                       {"peer_gbps", peers}});
  }
  return json ? nlohmann::ordered_json{{"path", path}, {"results", results}}.dump() + "\n" : text;
}

}  // namespace warpseal::bench
