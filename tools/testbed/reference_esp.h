#pragma once

#include <openssl/evp.h>

#include <memory>
#include <optional>
#include <vector>

#include "common/bytes.h"

namespace warpseal {

// AES-GCM ESP (RFC 4106) on OpenSSL, to check the gateway against. It shares no ESP or cipher code
// with the gateway. One thread uses each.
class ReferenceEsp {
 public:
  static constexpr size_t kFrontBytes = 16;  // SPI, sequence number, IV
  static constexpr size_t kIcvBytes = 16;

  // `key` ends with the salt.
  ReferenceEsp(ConstBytes key, uint32_t spi, bool esn);

  // The payload with the least padding and `extra_padding` more, and the rest of the trailer.
  static std::vector<uint8_t> with_trailer(ConstBytes payload, uint8_t next_header,
                                           size_t extra_padding = 0);
  // Appends that trailer to the `length` bytes at `text`, and returns the new length.
  static size_t append_trailer(uint8_t* text, size_t length, uint8_t next_header,
                               size_t extra_padding = 0);

  // `esp` holds the plaintext with its trailer, and room for the front and the ICV around it.
  void seal_in_place(Bytes esp, uint64_t sequence, uint64_t iv);
  std::vector<uint8_t> seal(ConstBytes plaintext, uint64_t sequence, uint64_t iv);

  // The plaintext with its trailer, if the packet has this SPI and is authentic.
  std::optional<std::vector<uint8_t>> open(ConstBytes esp, uint32_t sequence_high = 0);

 private:
  void begin(ConstBytes esp, uint32_t sequence_high, bool encrypt);

  std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context_;
  uint32_t salt_;
  uint32_t spi_;
  bool esn_;
};

}  // namespace warpseal
