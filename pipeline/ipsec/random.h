#pragma once

#include <openssl/evp.h>

#include <array>
#include <memory>

#include "common/bytes.h"
#include "pipeline/ipsec/iv.h"

namespace warpseal {

// From OpenSSL's generator, which may block. Throws.
void fill_randomly(Bytes bytes);
inline uint64_t random_number() {
  std::array<uint8_t, 8> bytes{};
  fill_randomly(bytes);
  return load_be64(bytes.data());
}

// Unpredictable IVs for one lane (RFC 3602 section 3): AES-256-CTR under a key of its own, which
// neither blocks nor allocates.
class RandomIvs {
 public:
  RandomIvs();

  Iv take() {
    if (left_ == 0) refill();
    return made_[--left_];
  }

 private:
  void refill();

  std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> cipher_;
  std::array<Iv, 256> made_{};
  size_t left_ = 0;
};

}  // namespace warpseal
