// The portable routines, and the choice of a path.
#include "cipher/bulk/bulk.h"

#include <algorithm>

#include "cipher/bulk/avx512.h"

namespace warpseal::bulk {
namespace {

// What each byte of G's input adds to its output.
constexpr ByteTable kSeedTable = tabulate(seed::table_entry);
constexpr auto kSeedShares = [] {
  std::array<ByteTable, 4> shares{};
  for (unsigned place = 0; place < 4; ++place) {
    for (unsigned x = 0; x < 256; ++x)
      shares[place][x] = seed::spread(kSeedTable[x] & 0xffU << (8 * place));
  }
  return shares;
}();

Block seed_block(const seed::RoundKeys& keys, const Block& input) {
  const auto g = [](uint32_t x) {
    return kSeedShares[0][byte_of(x, 0)] ^ kSeedShares[1][byte_of(x, 1)] ^
           kSeedShares[2][byte_of(x, 2)] ^ kSeedShares[3][byte_of(x, 3)];
  };
  return seed::crypt_with(keys, g, input);
}

Block load(const uint8_t* from) {
  Block block;
  std::memcpy(&block, from, sizeof block);
  return block;
}

void store(uint8_t* to, const Block& block) {
  std::memcpy(to, &block, sizeof block);
}

void xor_into(Text text, size_t at, const Block& keystream) {
  if (at + sizeof(Block) <= text.size()) return store(&text[at], load(&text[at]) ^ keystream);
  for (unsigned i = 0; at + i < text.size(); ++i) text[at + i] ^= byte_of(keystream[i / 4], i % 4);
}

template <class Encrypt>
void count(Block counter, Text text, const Encrypt& encrypt) {
  for (size_t at = 0; at < text.size(); at += sizeof(Block)) {
    xor_into(text, at, encrypt(counter));
    counter[3] = swap_bytes(swap_bytes(counter[3]) + 1);
  }
}

void seed_ctr(const seed::Key& key, const Block& counter, Text text) {
  count(counter, text, [&](const Block& block) { return seed_block(key.encrypting, block); });
}

void seed_cbc_encrypt(std::span<const SeedChain> chains) {
  for (const auto& [key, text] : chains) {
    for (uint8_t* at = text.data(); at < text.data() + text.size(); at += sizeof(Block)) {
      store(at, seed_block(key->encrypting, load(at) ^ load(at - sizeof(Block))));
    }
  }
}

void seed_cbc_decrypt(const SeedChain& chain) {
  for (size_t end = chain.text.size(); end > 0; end -= sizeof(Block)) {
    uint8_t* at = &chain.text[end - sizeof(Block)];
    store(at, seed_block(chain.key->decrypting, load(at)) ^ load(at - sizeof(Block)));
  }
}

void seal_pieces(std::span<const SealPiece> pieces) {
  for (const SealPiece& piece : pieces) {
    seal::generate(
        *piece.key, piece.index, piece.block, piece.text.size(),
        [&](uint32_t at, const Block& keystream) { xor_into(piece.text, at, keystream); });
  }
}

void pilsung_ctr(const pilsung::Key& key, const Block& counter, Text text) {
  const uint8_t* sboxes = pilsung::sboxes().data();
  count(counter, text, [&](const Block& block) { return pilsung::encrypt(key, sboxes, block); });
}

using FourWords = uint32_t __attribute__((vector_size(16)));

constexpr std::array<Routines, 3> kRoutines{{
    {seed_ctr, seed_cbc_encrypt, seed_cbc_decrypt, seal::expand_key<FourWords>, seal_pieces,
     pilsung_ctr},
    {seed_ctr, seed_cbc_encrypt, seed_cbc_decrypt, avx512::seal_expand_key, avx512::seal,
     pilsung_ctr},
    {avx512::seed_ctr, avx512::seed_cbc_encrypt, avx512::seed_cbc_decrypt, avx512::seal_expand_key,
     avx512::seal, avx512::pilsung_ctr},
}};

}  // namespace

std::string_view name_of(Path path) {
  return path == Path::kPortable ? "portable code"
         : path == Path::kAvx512 ? "AVX-512"
                                 : "AVX-512 and GFNI";
}

Path best_path() {
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512dq")) {
    return Path::kPortable;
  }
  const bool gfni = __builtin_cpu_supports("gfni") && __builtin_cpu_supports("avx512vbmi");
  return gfni ? Path::kAvx512Gfni : Path::kAvx512;
}

const Routines& routines(Path path) {
  return kRoutines.at(static_cast<size_t>(path));
}

}  // namespace warpseal::bulk

namespace warpseal {

void seed::Cipher::ctr(bulk::Path path, const Key& key, const Block& counter, bulk::Text text) {
  bulk::routines(path).seed_ctr(key, counter, text);
}

void seed::Cipher::cbc_encrypt(bulk::Path path, std::span<const bulk::Chain<Key>> chains) {
  bulk::routines(path).seed_cbc_encrypt(chains);
}

void seed::Cipher::cbc_decrypt(bulk::Path path, const bulk::Chain<Key>& chain) {
  bulk::routines(path).seed_cbc_decrypt(chain);
}

void seal::Cipher::expand_key(bulk::Path path, std::span<const uint8_t> bytes, Key& key) {
  bulk::routines(path).seal_expand_key(bytes, key);
}

void pilsung::Cipher::ctr(bulk::Path path, const Key& key, const Block& counter, bulk::Text text) {
  bulk::routines(path).pilsung_ctr(key, counter, text);
}

}  // namespace warpseal
