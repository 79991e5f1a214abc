// The routines for AVX-512. Their files are compiled for it, so only dispatch may call them.
#pragma once

#include "cipher/bulk/bulk.h"

namespace warpseal::bulk::avx512 {

void seal_expand_key(std::span<const uint8_t> key, seal::Key& expanded);
void seal(std::span<const SealPiece> pieces);

// These need GFNI and VBMI as well.
void seed_ctr(const seed::Key& key, const Block& counter, Text text);
void seed_cbc_encrypt(std::span<const SeedChain> chains);
void seed_cbc_decrypt(const SeedChain& chain);
void pilsung_ctr(const pilsung::Key& key, const Block& counter, Text text);

}  // namespace warpseal::bulk::avx512
