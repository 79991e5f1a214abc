#include "cipher/suite.h"

#include <algorithm>
#include <array>

#include "cipher/ciphers.h"

namespace warpseal {
namespace {

using enum Transform;
using Hmac::kSha1;
using Hmac::kSha256;
constexpr Hmac kNoHmac = Hmac::kNone;

// The self-test's answers come from tools/testbed/reference_esp.h.
constexpr std::array kSuites{
    // RFC 4106
    Suite{"aes128gcm16", kAesGcm, kNoHmac, 16, 4, 8, "4d1bc726a38ea6701fb617076becc4f0"},
    Suite{"aes192gcm16", kAesGcm, kNoHmac, 24, 4, 8, "0ba81ab9a59c02aafee389147746d235"},
    Suite{"aes256gcm16", kAesGcm, kNoHmac, 32, 4, 8, "b999357d6779c9a848e00694fe4944a1"},
    // RFC 3602
    Suite{"aes128-sha256", kAesCbc, kSha256, 16, 0, 16, "ea916ca36c14729e6e790ad2400ba9ab"},
    Suite{"aes192-sha256", kAesCbc, kSha256, 24, 0, 16, "7cb0e0e512fff6faf1c6a13064053309"},
    Suite{"aes256-sha256", kAesCbc, kSha256, 32, 0, 16, "c08bfdbc1026193609c3168cc1c38746"},
    Suite{"aes128-sha1", kAesCbc, kSha1, 16, 0, 16, "9faf3cb024721bef1b62ab43"},
    Suite{"aes192-sha1", kAesCbc, kSha1, 24, 0, 16, "9fc656b22d48ff16acffcd9b"},
    Suite{"aes256-sha1", kAesCbc, kSha1, 32, 0, 16, "ab1c3acad6450316b81b2a7a"},
    // RFC 3686
    Suite{"aes128ctr-sha256", kAesCtr, kSha256, 16, 4, 8, "05fef35f231e0a506cf70aa0cba759b9"},
    Suite{"aes192ctr-sha256", kAesCtr, kSha256, 24, 4, 8, "c78e36d7c20853af51825fe2400e96cf"},
    Suite{"aes256ctr-sha256", kAesCtr, kSha256, 32, 4, 8, "ee270474d7780a2ba87f4d7d7a68e7d4"},
    // RFC 7634
    Suite{"chacha20poly1305", kChaChaPoly, kNoHmac, 32, 4, 8, "0cf03a3b46b49fce07be664f4f348d33"},
    // RFC 4196
    Suite{"seed-sha256", kSeedCbc, kSha256, 16, 0, 16, "24d53715d61485c776a27caee9c7e35a"},
    Suite{"seed-sha1", kSeedCbc, kSha1, 16, 0, 16, "9c5e4894c580abb45e703151"},
    // Ours: docs/ciphers.md
    Suite{"seedgcm16", kSeedGcm, kNoHmac, 16, 4, 8, "67f10dad85f689b9ccb3f22826bbbf39"},
    Suite{"seal-sha256", kSeal, kSha256, 32, 0, 16, "3453a4c27171fde58becf2b35c9f779f", 20,
          "26e60c66513a626163118903e49412ed906339e3",
          "its keystream can be distinguished from random"},
    Suite{"pilsungctr-sha256", kPilsungCtr, kSha256, 32, 0, 16, "c391034a3de251c5ed09277ed4bff94b",
          32, "f65b0c214648feec6baa93ed2298b7dbf1541f9caf1b65c00fdbd9dff41ae93d",
          "it has had little study, and has 160 key bits at most"},
};

constexpr bool has_valid_sizes(const Suite& suite) {
  const int key_bytes = suite.has_epochs() ? suite.epoch_key_bytes : suite.cipher_key_bytes;
  bool cipher_takes_key = false;
  visit_transform(suite.transform, [&]<class Row>(Row) {
    cipher_takes_key = std::ranges::count(Row::Cipher::kKeyBytes, key_bytes) != 0;
  });
  // A counter block is the salt and an 8-byte IV.
  const bool counts = !suite.is_cbc() && !suite.has_epochs();
  return cipher_takes_key && suite.salt_bytes == (counts ? 4 : 0) &&
         suite.iv_bytes == (counts ? 8 : 16) &&
         std::max({suite.key_bytes(), suite.auth_key_bytes(), size_t{suite.epoch_key_bytes}}) <=
             kMaxSuiteKeyBytes;
}

constexpr bool has_known_answer(const Suite& suite) {
  return suite.self_test_icv.size() == 2 * size_t{suite.icv_bytes()} &&
         suite.self_test_epoch_key.size() == 2 * size_t{suite.epoch_key_bytes};
}

constexpr bool every_transform_has_a_suite() {
  for (uint8_t number = 1; number < kTransforms; ++number) {
    if (std::ranges::count(kSuites, Transform{number}, &Suite::transform) == 0) return false;
  }
  return true;
}

static_assert(std::ranges::all_of(kSuites, [](const Suite& suite) { return suite.is_supported(); }),
              "a suite has an HMAC unless it is an AEAD");
static_assert(std::ranges::all_of(kSuites, has_valid_sizes));
static_assert(std::ranges::all_of(kSuites, has_known_answer));
static_assert(every_transform_has_a_suite(), "without a suite, nothing tests a transform");

}  // namespace

std::span<const Suite> all_suites() {
  return kSuites;
}

const Suite* find_suite(std::string_view name) {
  for (const Suite& suite : kSuites) {
    if (suite.name == name) return &suite;
  }
  return nullptr;
}

}  // namespace warpseal
