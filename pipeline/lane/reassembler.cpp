#include "pipeline/lane/reassembler.h"

namespace warpseal {
namespace {

constexpr uint32_t kBucketEntries = 8;

uint64_t ticks(Duration time) {
  return static_cast<uint64_t>(time.count());
}

}  // namespace

Reassembler::Reassembler(LaneContext& context)
    : context_(context),
      table_(created_by_dpdk(
          rte_ip_frag_table_create(limits::kReassemblies, kBucketEntries, limits::kReassemblies,
                                   ticks(limits::kReassemblyTime), SOCKET_ID_ANY),
          "the reassembly table")) {}

rte_mbuf* Reassembler::add(rte_mbuf* fragment) {
  if (held_ >= limits::kHeldFragments) {
    context_.ledger.drop(fragment, Side::kCipher, Drop::kReassemblyFailed);
    return nullptr;
  }
  const Bytes header = ip_of(fragment).header();
  fragment->l2_len = ethernet::kHeaderBytes;
  fragment->l3_len = header.size();
  ++held_;
  rte_mbuf* chain = rte_ipv4_frag_reassemble_packet(table_.get(), &abandoned_, fragment,
                                                    ticks(context_.now.time_since_epoch()),
                                                    reinterpret_cast<rte_ipv4_hdr*>(header.data()));
  drop_abandoned();
  return chain == nullptr ? nullptr : flatten(chain);
}

void Reassembler::expire(Instant now) {
  // One call frees no more than the death row holds.
  for (size_t before = 0; held_ != 0 && held_ != before;) {
    before = held_;
    rte_ip_frag_table_del_expired_entries(table_.get(), &abandoned_, ticks(now.time_since_epoch()));
    drop_abandoned();
  }
}

void Reassembler::drop_abandoned() {
  size_t fragments = 0;
  for (const rte_mbuf* chain : std::span(abandoned_.row, abandoned_.cnt))
    fragments += chain->nb_segs;
  held_ -= fragments;
  context_.ledger.count_drops(Side::kCipher, Drop::kReassemblyFailed, fragments);
  rte_ip_frag_free_death_row(&abandoned_, 0);
}

rte_mbuf* Reassembler::flatten(rte_mbuf* chain) {
  held_ -= chain->nb_segs;
  context_.ledger.sides.cipher.delivered_locally.add(chain->nb_segs - 1);
  if (rte_pktmbuf_linearize(chain) != 0) {
    context_.ledger.drop(chain, Side::kCipher, Drop::kTooBig);
    return nullptr;
  }
  ip_of(chain).recompute_checksum();
  return chain;
}

}  // namespace warpseal
