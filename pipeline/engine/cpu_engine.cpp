#include "pipeline/engine/cpu_engine.h"

#include <fmt/format.h>
#include <intel-ipsec-mb.h>
#include <openssl/crypto.h>

#include <array>

#include "cipher/secret.h"
#include "common/limits.h"
#include "common/prefetch.h"
#include "pipeline/engine/host_queue.h"
#include "pipeline/engine/trailer.h"

namespace warpseal {
namespace {

constexpr size_t kIcvBytes = 16;

struct alignas(64) CpuKey {
  gcm_key_data expanded;
  aes_gcm_enc_dec_t encrypt;
  aes_gcm_enc_dec_t decrypt;
  std::array<uint8_t, 4> salt;
  uint32_t spi;
  uint8_t pad_to;
  bool esn;
};

JobResult run_job(const CpuKey& key, const Job& job) {
  // RFC 4106 sections 4 and 5. The library may read both buffers as whole blocks.
  std::array<uint8_t, 16> nonce{};
  store_native(nonce.data(), key.salt);
  store_be64(&nonce[4], job.iv);
  std::array<uint8_t, 16> aad{};
  store_be32(aad.data(), key.spi);
  store_be64(&aad[4], key.esn ? job.sequence : job.sequence << 32);
  const size_t aad_bytes = key.esn ? 12 : 8;

  gcm_context_data context;
  if (job.operation == Operation::kSeal) {
    const uint32_t padded = padded_length(job.length, key.pad_to);
    write_trailer(job.payload, job.length, padded, job.next_header);
    key.encrypt(&key.expanded, &context, job.payload, job.payload, padded, nonce.data(), aad.data(),
                aad_bytes, job.payload + padded, kIcvBytes);
    return {JobStatus::kDone, 0, static_cast<uint16_t>(padded + kIcvBytes)};
  }
  std::array<uint8_t, kIcvBytes> icv{};
  key.decrypt(&key.expanded, &context, job.payload, job.payload, job.length, nonce.data(),
              aad.data(), aad_bytes, icv.data(), icv.size());
  if (CRYPTO_memcmp(icv.data(), job.payload + job.length, icv.size()) != 0) {
    return {JobStatus::kAuthFailed, 0, 0};
  }
  return read_trailer(job.payload, job.length);
}

class CpuQueue final : public HostQueue {
 public:
  CpuQueue(std::span<const CpuKey> keys, size_t batches, size_t jobs_per_batch)
      : HostQueue(batches, jobs_per_batch), keys_(keys) {}

 private:
  void run(std::span<const Job> jobs, std::span<JobResult> results) override {
    for (size_t i = 0; i < jobs.size(); ++i) {
      if (i + 1 < jobs.size()) prefetch_to_write(jobs[i + 1].payload, jobs[i + 1].length);
      const CpuKey& key = keys_[static_cast<size_t>(jobs[i].key)];
      if (key.encrypt != nullptr) results[i] = run_job(key, jobs[i]);
    }
  }

  std::span<const CpuKey> keys_;
};

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(size_t key_slots) : keys_(key_slots) {
    if (!library_) throw EngineUnavailable("intel-ipsec-mb cannot allocate its manager");
    init_mb_mgr_auto(library_.get(), &architecture_);
    if (architecture_ < IMB_ARCH_SSE) throw EngineUnavailable("this processor has no AES-NI");
  }

  EngineKind kind() const override { return EngineKind::kCpu; }
  std::string description() const override {
    const char* code = architecture_ >= IMB_ARCH_AVX512 ? "AVX-512"
                       : architecture_ >= IMB_ARCH_AVX2 ? "AVX2"
                                                        : "AES-NI";
    return fmt::format("intel-ipsec-mb {} with {}", imb_get_version_str(), code);
  }
  // Small, so that the packets are still in cache when they leave.
  size_t preferred_batch() const override { return limits::kBurst; }

  std::unique_ptr<Attachment> attach(Bytes /*memory*/) override {
    return std::make_unique<Attachment>();
  }
  std::unique_ptr<EngineQueue> make_queue(size_t batches, size_t jobs_per_batch) override {
    return std::make_unique<CpuQueue>(keys_, batches, jobs_per_batch);
  }

  void load_key(KeySlot slot, const SaKey& sa) override {
    CpuKey& key = keys_.at(static_cast<size_t>(slot));
    const auto use = [&](aes_gcm_pre_t expand, aes_gcm_enc_dec_t encrypt,
                         aes_gcm_enc_dec_t decrypt) {
      expand(sa.key.data(), &key.expanded);
      key.encrypt = encrypt;
      key.decrypt = decrypt;
    };
    const IMB_MGR& imb = *library_;
    switch (sa.suite->cipher_key_bytes) {
      case 16:
        use(imb.gcm128_pre, imb.gcm128_enc, imb.gcm128_dec);
        break;
      case 24:
        use(imb.gcm192_pre, imb.gcm192_enc, imb.gcm192_dec);
        break;
      default:
        use(imb.gcm256_pre, imb.gcm256_enc, imb.gcm256_dec);
        break;
    }
    key.salt = load_native<decltype(key.salt)>(&sa.key[sa.suite->cipher_key_bytes]);
    key.spi = sa.spi;
    key.pad_to = sa.suite->pad_to;
    key.esn = sa.esn;
  }

  void wipe_key(KeySlot slot) override {
    explicit_bzero(&keys_.at(static_cast<size_t>(slot)), sizeof(CpuKey));
  }

 private:
  std::unique_ptr<IMB_MGR, decltype(&free_mb_mgr)> library_{alloc_mb_mgr(0), free_mb_mgr};
  IMB_ARCH architecture_ = IMB_ARCH_NONE;
  SecretVector<CpuKey> keys_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(size_t key_slots) {
  return std::make_unique<CpuEngine>(key_slots);
}

}  // namespace warpseal
