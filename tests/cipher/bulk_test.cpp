// SEED, SEAL and Pilsung on each CPU path, against published vectors and other implementations.
#include "cipher/bulk/bulk.h"

#include <openssl/sha.h>

#include "tests/support/published.h"
#include "tools/testbed/reference_cipher.h"
#include "tools/testbed/reference_pilsung.h"

namespace warpseal::test {
namespace {

std::string sha256_of(ConstBytes bytes) {
  Data digest(SHA256_DIGEST_LENGTH);
  SHA256(bytes.data(), bytes.size(), digest.data());
  return to_hex(digest);
}

Block block_of(const Data& bytes) {
  return load_native<Block>(bytes.data());
}

Data by_reference(std::string_view suite, const Data& key, const Data& iv, Data text) {
  make_reference_cipher(suite, key)->crypt({true, iv, {}, text, {}});
  return text;
}

class Bulk : public testing::TestWithParam<bulk::Path> {
 protected:
  void SetUp() override {
    if (GetParam() > bulk::best_path()) GTEST_SKIP() << "no " << bulk::name_of(GetParam());
  }
  static const bulk::Routines& routines() { return bulk::routines(GetParam()); }

  static Data seed_ctr(const Data& key, const Data& counter, Data text) {
    seed::Key expanded{};
    seed::expand_key(part(key, 0, 16), expanded);
    routines().seed_ctr(expanded, block_of(counter), text);
    return text;
  }

  static Data seal(const Data& key, uint32_t index, Data text) {
    seal::Key expanded{};
    routines().seal_expand_key(key, expanded);
    // Seven times over, which is the same as once, so that the vector path has pieces enough.
    std::vector<bulk::SealPiece> pieces;
    for (uint32_t i = 0; i < 7; ++i) {
      for (uint32_t at = 0; at < text.size(); at += seal::kBlockBytes) {
        const Bytes piece =
            Bytes(text).subspan(at, std::min<size_t>(seal::kBlockBytes, text.size() - at));
        pieces.push_back({&expanded, piece, index, at / seal::kBlockBytes});
      }
    }
    routines().seal(pieces);
    return text;
  }

  static Data pilsung_ctr(const Data& key, const Data& counter, Data text) {
    pilsung::Key expanded{};
    pilsung::expand_key(key, expanded);
    routines().pilsung_ctr(expanded, block_of(counter), text);
    return text;
  }
};

TEST_P(Bulk, SeedBlocksFromCryptoPlusPlus) {
  WARPSEAL_READ_EXTERNAL(file, "seed.json");
  for (const auto& v : file.at("ecb")) {
    EXPECT_EQ(seed_ctr(bytes_in(v, "key"), bytes_in(v, "plaintext"), Data(16)),
              bytes_in(v, "ciphertext"));
  }
}

TEST_P(Bulk, SeedCbcOfRfc4196) {
  const auto file = read_vectors("seed.json");
  ASSERT_EQ(file.at("cbc").size(), 2U);
  for (const auto& v : file.at("cbc")) {
    seed::Key key{};
    seed::expand_key(bytes_in(v, "key"), key);
    const Data iv = bytes_in(v, "iv");
    Data packet = iv + bytes_in(v, "plaintext");
    const std::array chains{bulk::SeedChain{&key, Bytes(packet).subspan(iv.size())}};
    routines().seed_cbc_encrypt(chains);
    EXPECT_EQ(packet, iv + bytes_in(v, "ciphertext"));
    routines().seed_cbc_decrypt(chains[0]);
    EXPECT_EQ(packet, iv + bytes_in(v, "plaintext"));
  }
}

TEST_P(Bulk, SeedCtrOfRfc5669) {
  const auto file = read_vectors("seed.json");
  const auto& v = file.at("ctr").at(0);
  EXPECT_EQ(
      seed_ctr(bytes_in(v, "key"), bytes_in(v, "first_counter_block"), bytes_in(v, "plaintext")),
      bytes_in(v, "ciphertext"));
}

TEST_P(Bulk, SeedCtrAgreesWithOpenSsl) {
  for (size_t length = 0; length < 2000; length += 7) {
    const Data key = noise(20, length);
    const Data iv = noise(8, length + 1);
    const Data text = noise(length, length + 2);
    ASSERT_EQ(seed_ctr(key, part(key, 16) + iv + hex("00000001"), text),
              by_reference("seedctr", key, iv, text));
  }
}

TEST_P(Bulk, SeedCbcAgreesWithOpenSslOnChainsOfAnyKeysAndLengths) {
  constexpr size_t kChains = 75;
  std::vector<seed::Key> keys(kChains);
  std::vector<Data> packets;  // the IV, then the text
  std::vector<bulk::SeedChain> chains;
  for (size_t i = 0; i < kChains; ++i) {
    seed::expand_key(noise(16, i), keys[i]);
    Data& packet = packets.emplace_back(noise(16 * (2 + i * 37 % 101), 100 + i));
    chains.push_back({&keys[i], Bytes(packet).subspan(16)});
  }
  const std::vector<Data> plain = packets;
  routines().seed_cbc_encrypt(chains);
  for (size_t i = 0; i < kChains; ++i) {
    const Data iv = part(plain[i], 0, 16);
    ASSERT_EQ(packets[i], iv + by_reference("seed", noise(16, i), iv, part(plain[i], 16)));
    routines().seed_cbc_decrypt(chains[i]);
  }
  EXPECT_EQ(packets, plain);
}

TEST_P(Bulk, SealVectors) {
  WARPSEAL_READ_EXTERNAL(file, "seal.json");
  const auto keystream = [](const nlohmann::json& v, size_t length) {
    return seal(bytes_in(v, "key"), load_be32(bytes_in(v, "n").data()), Data(length));
  };
  const auto& example = file.at("published_example");
  EXPECT_EQ(keystream(example, 4096), bytes_in(example.at("seal_3_0"), "keystream_big_endian"));
  for (const auto& v : file.at("generated")) {
    if (v.at("variant") != "SEAL-3.0-BE" || v.at("length") > seal::kMaxBlocks * seal::kBlockBytes)
      continue;
    EXPECT_EQ(sha256_of(keystream(v, v.at("length"))), v.at("sha256").get<std::string>());
  }
}

TEST_P(Bulk, SealAgreesWithCryptoPlusPlus) {
  for (size_t length = 1; length <= seal::kMaxBlocks * seal::kBlockBytes; length += 37) {
    const Data key = noise(20, length);
    const Data iv = noise(16, length + 1);
    const Data text = noise(length, length + 2);
    ASSERT_EQ(seal(key, load_be32(&iv[12]) & 0xffffff, text), by_reference("seal", key, iv, text));
  }
}

TEST_P(Bulk, PilsungVectorsAlsoHoldForTheReference) {
  WARPSEAL_READ_EXTERNAL(file, "pilsung.json");
  EXPECT_EQ(sha256_of(pilsung::sboxes()),
            file.at("all_selectors").at("sha256_of_256_sboxes_by_selector").get<std::string>());
  size_t used = 0;
  for (const auto& v : file.at("vectors")) {
    if (v.at("key_bytes") != 32) continue;
    Data block = bytes_in(v, "plaintext");
    EXPECT_EQ(pilsung_ctr(bytes_in(v, "key"), block, Data(16)), bytes_in(v, "ciphertext"));
    ReferencePilsung(bytes_in(v, "key")).encrypt(block.data(), block.data());
    EXPECT_EQ(block, bytes_in(v, "ciphertext"));
    ++used;
  }
  EXPECT_GE(used, 3U);
}

TEST_P(Bulk, PilsungAgreesWithTheReference) {
  for (size_t length = 0; length < 2000; length += 7) {
    const Data key = noise(32, length);
    const Data iv = noise(16, length + 1);
    const Data text = noise(length, length + 2);
    ASSERT_EQ(pilsung_ctr(key, Data(4) + part(iv, 8) + hex("00000001"), text),
              by_reference("pilsung", key, iv, text));
  }
}

INSTANTIATE_TEST_SUITE_P(Paths, Bulk,
                         testing::Values(bulk::Path::kPortable, bulk::Path::kAvx512,
                                         bulk::Path::kAvx512Gfni));

}  // namespace
}  // namespace warpseal::test
