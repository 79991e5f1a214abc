#include "cipher/suite.h"

#include <array>

namespace warpseal {
namespace {

constexpr std::array kSuites{
    // RFC 4106
    Suite{"aes128gcm16", 16, 4, 8, 16, 4},
    Suite{"aes192gcm16", 24, 4, 8, 16, 4},
    Suite{"aes256gcm16", 32, 4, 8, 16, 4},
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
