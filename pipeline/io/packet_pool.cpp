#include "pipeline/io/packet_pool.h"

#include <rte_eal.h>

#include "common/limits.h"

namespace warpseal {
namespace {

static_assert(RTE_PKTMBUF_HEADROOM % limits::kJobLineBytes == 0);

static_assert(FrameRoom(limits::kMaxMtu).bytes == PacketPool::kLargeFrameRoom);

size_t stride_for(size_t frame_room) {
  return PacketPool::kBeforeBuffer + RTE_PKTMBUF_HEADROOM + frame_room;
}

size_t memory_for(size_t packets, size_t frame_room) {
  const size_t per_page = kHugePageBytes / stride_for(frame_room);
  return round_up(packets, per_page) / per_page * kHugePageBytes;
}

}  // namespace

FrameRoom FrameRoom::for_xdp() {
  FrameRoom room(0);
  room.bytes = 4096 - stride_for(0);
  return room;
}

PacketPool::PacketPool(size_t packets, FrameRoom room, int socket, size_t large_packets,
                       bool is_shared)
    : frame_room_(room.bytes), memory_(bytes_for(packets, room, large_packets), socket, is_shared) {
  TraceMark::reserve();
  const size_t split = memory_for(packets, frame_room_);
  pool_ = make_mempool(memory().first(split), packets, frame_room_, kCachePerThread, socket);
  if (large_packets != 0) {
    large_ = make_mempool(memory().subspan(split), large_packets, kLargeFrameRoom, 0, socket);
  }
}

size_t PacketPool::bytes_for(size_t packets, FrameRoom room, size_t large_packets) {
  return memory_for(packets, room.bytes) + memory_for(large_packets, kLargeFrameRoom);
}

PacketPool::Mempool PacketPool::make_mempool(Bytes memory, size_t packets, size_t frame_room,
                                             size_t cached, int socket) {
  // Without hugepages DPDK would keep each buffer within 4 KiB. The flag stops that, but leaves the
  // buffers with no address for a NIC.
  const unsigned flags =
      RTE_MEMPOOL_F_NO_SPREAD | (rte_eal_has_hugepages() == 0 ? RTE_MEMPOOL_F_NO_IOVA_CONTIG : 0);
  Mempool pool(created_by_dpdk(
      rte_mempool_create_empty(unique_dpdk_name("pool").c_str(), packets,
                               stride_for(frame_room) - kObjectHeaderBytes, cached * 2 / 3,
                               sizeof(rte_pktmbuf_pool_private), socket, flags),
      "the packet pool"));
  // Last in, first out: the buffers in use stay few, and so stay in the caches and the GPU's TLB.
  check_dpdk(rte_mempool_set_ops_byname(pool.get(), "stack", nullptr),
             "cannot set up the packet pool");
  rte_pktmbuf_pool_private layout{};
  layout.mbuf_data_room_size = static_cast<uint16_t>(RTE_PKTMBUF_HEADROOM + frame_room);
  layout.mbuf_priv_size = kBeforeBuffer - kObjectHeaderBytes - sizeof(rte_mbuf);
  rte_pktmbuf_pool_init(pool.get(), &layout);
  check_dpdk(rte_mempool_populate_virt(pool.get(), reinterpret_cast<char*>(memory.data()),
                                       memory.size(), kHugePageBytes, nullptr, nullptr),
             "cannot fill the packet pool");
  if (pool->populated_size != packets) check_dpdk(-ENOMEM, "cannot fill the packet pool");
  if (pool->header_size != kObjectHeaderBytes || pool->trailer_size != 0) {
    throw std::runtime_error("this DPDK was built with mempool debugging, which misaligns packets");
  }
  rte_mempool_obj_iter(pool.get(), rte_pktmbuf_init, nullptr);
  return pool;
}

}  // namespace warpseal
