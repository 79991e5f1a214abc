#include "pipeline/io/fanout.h"

#include <linux/if_packet.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "pipeline/io/descriptors.h"

namespace {

// PACKET_FANOUT's first word has the group's ID in its low half, and its mode and flags above.
constexpr uint32_t kFanoutDefrag = uint32_t{PACKET_FANOUT_FLAG_DEFRAG} << 16;

}  // namespace

// The driver's calls bind to this instead of glibc's. It must stay in one file with the function
// below, for which the linker takes that file from the library.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
extern "C" [[gnu::visibility("default")]] int setsockopt(int socket, int level, int option,
                                                         const void* value,
                                                         socklen_t size) noexcept {
  std::array<uint32_t, 2> fanout{};  // an int, or a struct fanout_args
  if (level == SOL_PACKET && option == PACKET_FANOUT && value != nullptr &&
      size <= sizeof(fanout)) {
    std::memcpy(fanout.data(), value, size);
    fanout[0] &= ~kFanoutDefrag;
    value = fanout.data();
  }
  return static_cast<int>(syscall(SYS_setsockopt, socket, level, option, value, size));
}

namespace warpseal {

bool linux_reassembles_fragments() {
  return std::ranges::any_of(open_descriptors(), [](int socket) {
    uint32_t fanout = 0;
    socklen_t size = sizeof(fanout);
    return getsockopt(socket, SOL_PACKET, PACKET_FANOUT, &fanout, &size) == 0 &&
           (fanout & kFanoutDefrag) != 0;
  });
}

}  // namespace warpseal
