// The ciphers that the table of transforms names. Each defines a struct Cipher with:
//   Key                            the expanded key: plain data, for host and device
//   kKeyBytes                      the key sizes that it takes
//   expand_key(path, bytes, key)
// and what its modes need, on the CPU and in place. AES and ChaCha20 leave the routines that work
// on packets to intel-ipsec-mb.
//   kGcm  hash_key(key) in constant time, ctr(path, key, counter, text)
//   kCtr  ctr(path, key, counter, text)
//   kCbc  cbc_encrypt(path, chains), cbc_decrypt(path, chain)
#pragma once

#include <algorithm>

#include "cipher/aes.h"
#include "cipher/chacha20.h"
#include "cipher/pilsung.h"
#include "cipher/seal.h"
#include "cipher/seed.h"
#include "cipher/transform.h"

namespace warpseal {

// Room for the key of any transform, which is a KeyOf<Row>. The owner knows which one it holds.
template <template <class Row> class KeyOf>
class KeyStorage {
 public:
  template <class Key>
  WARPSEAL_PORTABLE Key& as() {
    static_assert(sizeof(Key) <= kBytes && alignof(Key) <= kAlignment);
    return *reinterpret_cast<Key*>(bytes_.data());
  }
  template <class Key>
  WARPSEAL_PORTABLE const Key& as() const {
    return const_cast<KeyStorage*>(this)->as<Key>();
  }

 private:
#define WARPSEAL_ROW(id, cipher, mode) \
  sizeof(KeyOf<TransformRow<cipher::Cipher, CipherMode::mode>>),
  static constexpr size_t kBytes = std::max({WARPSEAL_TRANSFORMS(WARPSEAL_ROW)});
#undef WARPSEAL_ROW
#define WARPSEAL_ROW(id, cipher, mode) \
  alignof(KeyOf<TransformRow<cipher::Cipher, CipherMode::mode>>),
  static constexpr size_t kAlignment = std::max({WARPSEAL_TRANSFORMS(WARPSEAL_ROW)});
#undef WARPSEAL_ROW

  alignas(kAlignment) std::array<uint8_t, kBytes> bytes_;
};

}  // namespace warpseal
