#include "tools/testbed/reference_esp.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace warpseal {
namespace {

void check(int status) {
  if (status != 1) throw std::runtime_error("an OpenSSL call failed");
}

const EVP_CIPHER* cipher_for(size_t key_and_salt_bytes) {
  switch (key_and_salt_bytes) {
    case 20:
      return EVP_aes_128_gcm();
    case 28:
      return EVP_aes_192_gcm();
    case 36:
      return EVP_aes_256_gcm();
    default:
      throw std::invalid_argument("not an AES-GCM key with its salt");
  }
}

}  // namespace

ReferenceEsp::ReferenceEsp(ConstBytes key, uint32_t spi, bool esn)
    : context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free),
      salt_(load_be32(key.last(4).data())),
      spi_(spi),
      esn_(esn) {
  check(EVP_CipherInit_ex(context_.get(), cipher_for(key.size()), nullptr, key.data(), nullptr, 1));
}

size_t ReferenceEsp::append_trailer(uint8_t* text, size_t length, uint8_t next_header,
                                    size_t extra_padding) {
  const size_t padding = (4 - (length + 2) % 4) % 4 + extra_padding;
  for (size_t i = 1; i <= padding; ++i) text[length++] = static_cast<uint8_t>(i);
  text[length++] = static_cast<uint8_t>(padding);
  text[length++] = next_header;
  return length;
}

std::vector<uint8_t> ReferenceEsp::with_trailer(ConstBytes payload, uint8_t next_header,
                                                size_t extra_padding) {
  std::vector<uint8_t> text(payload.size() + extra_padding + 5);
  std::copy(payload.begin(), payload.end(), text.begin());
  text.resize(append_trailer(text.data(), payload.size(), next_header, extra_padding));
  return text;
}

void ReferenceEsp::begin(ConstBytes esp, uint32_t sequence_high, bool encrypt) {
  std::array<uint8_t, 12> nonce{};
  store_be32(nonce.data(), salt_);
  std::copy_n(&esp[8], 8, &nonce[4]);
  check(
      EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr, nonce.data(), encrypt ? 1 : 0));

  std::array<uint8_t, 12> aad{};
  std::copy_n(esp.data(), 4, aad.data());
  store_be32(&aad[4], sequence_high);
  std::copy_n(&esp[4], 4, &aad[esn_ ? 8 : 4]);
  int length = 0;
  check(EVP_CipherUpdate(context_.get(), nullptr, &length, aad.data(), esn_ ? 12 : 8));
}

void ReferenceEsp::seal_in_place(Bytes esp, uint64_t sequence, uint64_t iv) {
  store_be32(esp.data(), spi_);
  store_be32(&esp[4], static_cast<uint32_t>(sequence));
  store_be64(&esp[8], iv);
  begin(esp, static_cast<uint32_t>(sequence >> 32), true);
  uint8_t* text = &esp[kFrontBytes];
  int length = static_cast<int>(esp.size() - kFrontBytes - kIcvBytes);
  check(EVP_CipherUpdate(context_.get(), text, &length, text, length));
  check(EVP_CipherFinal_ex(context_.get(), text, &length));
  check(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_GET_TAG, kIcvBytes,
                            esp.last(kIcvBytes).data()));
}

std::vector<uint8_t> ReferenceEsp::seal(ConstBytes plaintext, uint64_t sequence, uint64_t iv) {
  std::vector<uint8_t> esp(kFrontBytes + plaintext.size() + kIcvBytes);
  std::copy(plaintext.begin(), plaintext.end(), &esp[kFrontBytes]);
  seal_in_place(esp, sequence, iv);
  return esp;
}

std::optional<std::vector<uint8_t>> ReferenceEsp::open(ConstBytes esp, uint32_t sequence_high) {
  if (esp.size() < kFrontBytes + kIcvBytes || load_be32(esp.data()) != spi_) return std::nullopt;
  begin(esp, sequence_high, false);
  std::vector<uint8_t> text(esp.begin() + kFrontBytes, esp.end());
  const size_t text_bytes = text.size() - kIcvBytes;
  int length = static_cast<int>(text_bytes);
  check(EVP_CipherUpdate(context_.get(), text.data(), &length, text.data(), length));
  check(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_SET_TAG, kIcvBytes, &text[text_bytes]));
  if (EVP_CipherFinal_ex(context_.get(), text.data(), &length) != 1) return std::nullopt;
  text.resize(text_bytes);
  return text;
}

}  // namespace warpseal
