#include "pipeline/control/key_builder.h"

#include <openssl/core_names.h>

#include "common/time.h"

namespace warpseal {
namespace {

void check_hmac(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL cannot compute HMAC-SHA-256");
}

void count_time_since(Instant start, KeyCounters& counters) {
  counters.nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
}

}  // namespace

KeyBuilder::KeyBuilder(Engine& engine, KeyCounters& counters)
    : engine_(engine), counters_(counters) {
  const std::unique_ptr<EVP_MAC, decltype(&EVP_MAC_free)> mac(
      EVP_MAC_fetch(nullptr, "HMAC", nullptr), EVP_MAC_free);
  check_hmac(mac != nullptr);
  hmac_.reset(EVP_MAC_CTX_new(mac.get()));
  std::string digest = "SHA256";
  const std::array parameters{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  check_hmac(hmac_ != nullptr && EVP_MAC_CTX_set_params(hmac_.get(), parameters.data()) == 1);
}

void KeyBuilder::build(std::span<const KeyLoad> loads) {
  const Instant start = Clock::now();
  engine_.load_keys(loads);
  wipe_stack<16384>();
  count_time_since(start, counters_);
  counters_.built += loads.size();
}

bool KeyBuilder::serve(EpochRequests& requests) {
  std::array<EpochSlot*, kMaxAtOnce> slots{};
  size_t count = 0;
  while (count < slots.size() && (slots[count] = requests.take().value_or(nullptr)) != nullptr)
    ++count;
  if (count == 0) return false;

  const Instant start = Clock::now();
  Wiped<std::array<EpochKey, kMaxAtOnce>> keys;
  std::array<KeyLoad, kMaxAtOnce> loads{};
  for (size_t i = 0; i < count; ++i) {
    const EpochSecret& secret = *slots[i]->secret;
    derive(secret, slots[i]->epoch, keys.value[i]);
    const ConstBytes key = ConstBytes(keys.value[i]).first(secret.suite->epoch_key_bytes);
    loads[i] = {slots[i]->key, {secret.suite, key, secret.auth_key, secret.spi, secret.esn}};
  }
  const EpochKey no_key{};  // since OpenSSL keeps the last one
  check_hmac(EVP_MAC_init(hmac_.get(), no_key.data(), no_key.size(), nullptr) == 1);
  count_time_since(start, counters_);
  build(std::span(loads).first(count));
  for (size_t i = 0; i < count; ++i) slots[i]->building.store(false, std::memory_order_release);
  return true;
}

// HKDF-Expand (RFC 5869 section 2.3), which for one block is one HMAC. OpenSSL's own HKDF looks its
// algorithms up on each call, under a lock that all workers would share.
void KeyBuilder::derive(const EpochSecret& secret, Epoch epoch, EpochKey& key) {
  // After the suite's name: a zero, the IV's first 13 bytes, and HKDF's block number.
  std::array<uint8_t, 17> rest{};
  store_be64(&rest[1], epoch.run);
  store_be64(&rest[9], epoch.iv(0).low);
  rest[14] = 1;
  const std::string_view name = secret.suite->name;
  size_t length = 0;
  check_hmac(EVP_MAC_init(hmac_.get(), secret.key.data(), secret.key.size(), nullptr) == 1 &&
             EVP_MAC_update(hmac_.get(), reinterpret_cast<const uint8_t*>(name.data()),
                            name.size()) == 1 &&
             EVP_MAC_update(hmac_.get(), rest.data(), 15) == 1 &&
             EVP_MAC_final(hmac_.get(), key.data(), &length, key.size()) == 1);
}

}  // namespace warpseal
