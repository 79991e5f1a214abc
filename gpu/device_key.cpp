#include "gpu/device_key.h"

namespace warpseal::gpu {

void build_device_key(const SaKey& sa, DeviceKey& key) {
  const Suite& suite = *sa.suite;
  if (!suite.is_supported()) return;
  key.can_verify = suite.hmac != Hmac::kNone;
  key.can_crypt = !sa.key.empty();
  key.esn = sa.esn;
  key.transform = suite.transform;
  key.hmac = suite.hmac;
  key.front_bytes = kEspHeaderBytes + suite.iv_bytes;
  key.icv_bytes = suite.icv_bytes();
  key.pad_to = suite.pad_to();
  key.salt = sa.salt();
  key.spi = sa.spi;
  expand_hmac_key(suite.hmac, sa.auth_key, key.hmac_key);
  if (sa.seal_tables != nullptr) {
    key.cipher_key.as<seal::Key>() = *sa.seal_tables;
  } else if (key.can_crypt) {
    visit_transform(
        suite.transform, [&]<class Cipher, CipherMode kMode>(TransformRow<Cipher, kMode>) {
          auto& expanded = key.cipher_key.as<typename Cipher::Key>();
          Cipher::expand_key(bulk::best_path(), sa.cipher_key(), expanded);
          if constexpr (kMode == CipherMode::kGcm) {
            ghash::raise_to_powers(swap_bytes(Cipher::hash_key(expanded)), key.hash_powers);
          }
        });
  }
}

}  // namespace warpseal::gpu
