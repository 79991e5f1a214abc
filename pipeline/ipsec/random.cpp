#include "pipeline/ipsec/random.h"

#include <openssl/rand.h>

#include <stdexcept>

#include "cipher/secret.h"

namespace warpseal {

void fill_randomly(Bytes bytes) {
  if (RAND_bytes(bytes.data(), static_cast<int>(bytes.size())) != 1) {
    throw std::runtime_error("OpenSSL has no random bytes");
  }
}

RandomIvs::RandomIvs() : cipher_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  Wiped<std::array<uint8_t, 48>> seed;
  fill_randomly(seed.value);
  if (EVP_EncryptInit_ex(cipher_.get(), EVP_aes_256_ctr(), nullptr, seed.value.data(),
                         &seed.value[32]) != 1) {
    throw std::runtime_error("OpenSSL has no AES-256-CTR");
  }
}

void RandomIvs::refill() {
  auto* bytes = reinterpret_cast<uint8_t*>(made_.data());
  int length = sizeof made_;
  // It cannot fail once it is set up; if it did, no packet should leave with an old IV.
  if (EVP_EncryptUpdate(cipher_.get(), bytes, &length, bytes, length) != 1) std::terminate();
  left_ = made_.size();
}

}  // namespace warpseal
