#include "tools/bench/rfc2544/memif_port.h"

#include <sys/mman.h>

#include <cstring>
#include <system_error>

#include "common/aligned_memory.h"
#include "common/limits.h"
#include "common/prefetch.h"

namespace warpseal::bench::rfc2544 {
namespace {

constexpr size_t kFramesAhead = 3;

// On a boundary of huge pages, so that the client's are huge here too.
Bytes map_region(int file, size_t bytes) {
  const auto check = [](void* address) {
    if (address != MAP_FAILED) return address;
    throw std::system_error(errno, std::generic_category(), "cannot map a memif client's memory");
  };
  void* const room =
      check(mmap(nullptr, bytes + kHugePageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  munmap(room, bytes + kHugePageBytes);
  auto* const hint =
      reinterpret_cast<void*>(round_up(reinterpret_cast<uintptr_t>(room), kHugePageBytes));
  void* const start = check(mmap(hint, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  madvise(start, bytes, MADV_POPULATE_READ);  // or the first trial would take the page faults
  return {static_cast<uint8_t*>(start), bytes};
}

}  // namespace

MemifPort::~MemifPort() {
  for (const Bytes region : regions_) munmap(region.data(), region.size());
}

void MemifPort::add_region(int file, size_t bytes) {
  regions_.push_back(map_region(file, bytes));
}

void MemifPort::add_ring(bool is_from_client, size_t region, size_t offset, size_t slots) {
  if (region >= regions_.size() || offset + MemifRing::bytes_for(slots) > regions_[region].size()) {
    throw std::runtime_error("a memif client's ring lies outside its memory");
  }
  auto& header = *reinterpret_cast<MemifRing::Header*>(&regions_[region][offset]);
  if (header.cookie != MemifRing::Header::kCookie) {
    throw std::runtime_error("a memif client's ring is not set up");
  }
  if (is_from_client) header.flags = MemifRing::Header::kNoInterrupts;
  (is_from_client ? from_client_ : to_client_).emplace_back(header, slots);
}

Bytes MemifPort::buffer_of(const MemifRing::Slot& slot, size_t bytes) {
  if (slot.region < regions_.size() && bytes <= slot.length &&
      slot.offset + bytes <= regions_[slot.region].size()) {
    return regions_[slot.region].subspan(slot.offset, bytes);
  }
  has_bad_buffer_ = true;
  return {};
}

size_t MemifPort::send(uint16_t queue, const Frames& frames) {
  MemifRing& ring = to_client_[queue];
  const MemifRing::Claim claim = ring.claim(frames.lengths.size(), frames.begin);
  std::array<Bytes, kMaxBurst> buffers;
  for (size_t i = 0; i < claim.count; ++i) {
    MemifRing::Slot& slot = ring[claim.first + i];
    buffers[i] = buffer_of(slot, frames.lengths[i]);
    slot.length = buffers[i].size();
    slot.flags = 0;
  }
  for_each_prefetched(
      claim.count, kFramesAhead,
      [&](size_t i) { prefetch_to_write(buffers[i].data(), buffers[i].size()); },
      [&](size_t i) {
        if (!buffers[i].empty()) frames.write(i, buffers[i]);
      });
  ring.finish(claim);
  return frames.lengths.size();
}

void MemifPort::receive(uint16_t queue, const std::function<void(Bytes)>& read) {
  MemifRing& ring = from_client_[queue];
  std::array<Bytes, 2 * kMaxBurst> frames;
  const MemifRing::Claim claim = ring.claim(frames.size(), [](size_t /*count*/) {});
  for (size_t i = 0; i < claim.count; ++i) {
    const MemifRing::Slot& slot = ring[claim.first + i];
    frames[i] = buffer_of(slot, slot.length);
    if ((slot.flags & MemifRing::Slot::kHasNext) != 0) has_bad_buffer_ = true;
  }
  alignas(64) std::array<uint8_t, limits::kMaxFrameBytes> copy;
  const auto prefetch = [&](size_t i) {
    for (size_t at = 0; at < frames[i].size(); at += kCacheLineBytes) {
      prefetch_to_l2(&frames[i][at]);
    }
  };
  for_each_prefetched(claim.count, kFramesAhead, prefetch, [&](size_t i) {
    const Bytes frame = Bytes(copy).first(std::min(frames[i].size(), copy.size()));
    std::copy_n(frames[i].data(), frame.size(), frame.data());
    read(frame);
  });
  ring.finish(claim);
}

void MemifPort::check() const {
  if (!has_bad_buffer_) return;
  throw std::runtime_error(
      "a frame does not fit in one of the memif client's buffers; raise its bsize to 2048");
}

}  // namespace warpseal::bench::rfc2544
