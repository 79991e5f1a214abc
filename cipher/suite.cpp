#include "cipher/suite.h"

#include <array>

namespace warpseal {
namespace {

using enum Transform;
using enum Hmac;

// HMAC-SHA-1-96 is RFC 2404, and HMAC-SHA-256-128 is RFC 4868.
constexpr std::array kSuites{
    // RFC 4106
    Suite{"aes128gcm16", kAesGcm, kNone, 16, 4, 8},
    Suite{"aes192gcm16", kAesGcm, kNone, 24, 4, 8},
    Suite{"aes256gcm16", kAesGcm, kNone, 32, 4, 8},
    // RFC 3602
    Suite{"aes128-sha256", kAesCbc, kSha256, 16, 0, 16},
    Suite{"aes192-sha256", kAesCbc, kSha256, 24, 0, 16},
    Suite{"aes256-sha256", kAesCbc, kSha256, 32, 0, 16},
    Suite{"aes128-sha1", kAesCbc, kSha1, 16, 0, 16},
    Suite{"aes192-sha1", kAesCbc, kSha1, 24, 0, 16},
    Suite{"aes256-sha1", kAesCbc, kSha1, 32, 0, 16},
    // RFC 3686
    Suite{"aes128ctr-sha256", kAesCtr, kSha256, 16, 4, 8},
    Suite{"aes192ctr-sha256", kAesCtr, kSha256, 24, 4, 8},
    Suite{"aes256ctr-sha256", kAesCtr, kSha256, 32, 4, 8},
    // RFC 7634
    Suite{"chacha20poly1305", kChaChaPoly, kNone, 32, 4, 8},
    // RFC 4196
    Suite{"seed-sha256", kSeedCbc, kSha256, 16, 0, 16},
    Suite{"seed-sha1", kSeedCbc, kSha1, 16, 0, 16},
    // Ours: docs/ciphers.md
    Suite{"seedgcm16", kSeedGcm, kNone, 16, 4, 8},
    Suite{"seal-sha256", kSeal, kSha256, 32, 0, 16, 20},
    Suite{"pilsungctr-sha256", kPilsungCtr, kSha256, 32, 0, 16, 32},
};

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
