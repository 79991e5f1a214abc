#pragma once

#include <cstddef>
#include <cstdint>

namespace warpseal {

// A routing instance. The cipher side is one of its own, so that no route alone can take a packet
// across. The configuration's VRFs follow these two.
enum class VrfId : uint8_t { kMain, kCipher, kFirstTenant };

constexpr size_t index_of(VrfId vrf) {
  return static_cast<size_t>(vrf);
}
constexpr bool is_tenant(VrfId vrf) {
  return vrf >= VrfId::kFirstTenant;
}

}  // namespace warpseal
