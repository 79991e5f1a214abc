// What every engine must do, judged by published packets and by other people's ciphers.
#include "common/limits.h"
#include "pipeline/engine/self_test.h"
#include "tests/support/conformance_fixture.h"
#include "tests/support/published.h"

namespace warpseal::test {
namespace {

class Conformance : public ConformanceFixture {
 protected:
  // A packet that was published without an ICV gets one.
  void add_published(const nlohmann::json& vector) {
    const std::string bits = std::to_string(8 * bytes_in(vector, "key").size());
    const std::map<std::string, std::string> names{{"aes-gcm", "aes" + bits + "gcm16"},
                                                   {"aes-cbc", "aes" + bits + "-sha256"},
                                                   {"aes-ctr", "aes" + bits + "ctr-sha256"},
                                                   {"chacha20-poly1305", "chacha20poly1305"},
                                                   {"seed-cbc", "seed-sha256"}};
    const bool lacks_icv = vector.at("icv_bytes") == 0;
    Packet packet{bytes_in(vector, "esp"), vector.value("seq_high", 0U),
                  bytes_in(vector, "payload"), vector.at("next_header")};
    const Sa sa = load({.suite = find_suite(names.at(vector.at("cipher"))),
                        .key = bytes_in(vector, "key") + bytes_in(vector, "salt"),
                        .auth_key = lacks_icv ? Data(32, 1) : bytes_in(vector, "integrity_key"),
                        .spi = load_be32(packet.esp.data()),
                        .esn = vector.at("esn")});
    if (lacks_icv) {
      const Data whole =
          sa.reference->seal(bytes_in(vector, "padded_plaintext"), vector.at("seq"),
                             {load_be64(&packet.esp[8]), load_be64(&packet.esp[16])});
      packet.esp = packet.esp + part(whole, packet.esp.size());
    }
    add_opening(sa, packet);
    // A sender may pad more than it must; ours does not.
    if (vector.at("pad_length") < sa.suite->pad_to()) add_sealing(sa, packet);
  }

  // The same except for one change, in a slot of its own.
  template <class Change>
  Sa load_variant(Sa sa, const Change& change) {
    sa.slot = Sa::kAnySlot;
    change(sa);
    return load(sa);
  }

  void add_undone_jobs(const Sa& sa) {
    add_sealing(sa, make_packet(sa, 100), JobStatus::kNotDone);
    add_opening(sa, make_packet(sa, 100), JobStatus::kNotDone);
    add_verifying(sa, make_packet(sa, 100), JobStatus::kNotDone);
  }

  // Loads a changed suite over a working key. Its jobs run alone, then among jobs that must work.
  template <class Change>
  void expect_not_done(std::string_view name, const Change& change) {
    Suite changed = *find_suite(name);
    change(changed);
    const Sa sa = load_random(*find_suite(name), true);
    engine().load_key(sa.slot, {&changed, sa.key, sa.auth_key, sa.spi, sa.esn});
    add_undone_jobs(sa);
    run();
    add_undone_jobs(sa);
    add_both_ways(load_random(*sa.suite, true), 100);
    shuffle();
    run();
    engine().wipe_key(sa.slot);
  }
};

TEST_P(Conformance, PassesItsStartUpTest) {
  EXPECT_NO_THROW(run_known_answer_tests(engine()));
}

TEST_P(Conformance, PublishedPackets) {
  const auto file = read_vectors("esp.json");
  for (const auto& vector : file.at("vectors")) add_published(vector);
  run();
}

TEST_P(Conformance, PacketsMadeByScapy) {
  WARPSEAL_READ_EXTERNAL(file, "esp.json");
  for (const auto& vector : file.at("vectors")) {
    if (vector.at("name").get<std::string>().starts_with("generated with Scapy"))
      add_published(vector);
  }
  run();
}

TEST_P(Conformance, PacketsOfOurOwnSuites) {
  const auto file = read_vectors("own-suites.json");
  for (const auto& vector : file.at("vectors")) {
    const Data esp = bytes_in(vector, "esp");
    const Sa sa = load({.suite = find_suite(vector.at("suite").get<std::string>()),
                        .key = bytes_in(vector, "key"),
                        .auth_key = bytes_in(vector, "auth_key"),
                        .spi = load_be32(esp.data()),
                        .esn = vector.at("esn"),
                        .epoch = Epoch::of({load_be64(&esp[8]), load_be64(&esp[16])})});
    const auto high = static_cast<uint32_t>(vector.at("sequence").get<uint64_t>() >> 32);
    add_both_ways(sa, {esp, high, bytes_in(vector, "payload"), vector.at("next_header")});
  }
  run();
}

TEST_P(Conformance, EveryLengthUpToTheUsualMtu) {
  for (const Suite& suite : all_suites()) {
    const std::array sas{load_random(suite, false), load_random(suite, true)};
    for (size_t length = 0; length <= 1500; ++length) add_both_ways(sas[length % 2], length);
    run();
  }
}

TEST_P(Conformance, EveryLengthOfJumboFramesInSomeSuite) {
  std::vector<Sa> sas = load_each_kind();
  sas.push_back(sas.back());  // an odd number, so that each meets every length modulo 64
  for (size_t length = 1501; length <= limits::kMaxMtu; ++length) {
    add_both_ways(sas[length % sas.size()], length);
    if (length % 512 == 0) run();
  }
}

TEST_P(Conformance, TheLongestJob) {
  for (const Sa& sa : load_each_kind()) add_both_ways(sa, kMaxJobBytes - 2);
  run();
}

TEST_P(Conformance, MixedSuitesKeysLengthsAndDirectionsInOneBatch) {
  for (const size_t longest : {1420, 9000}) {
    for (const Sa& sa : load_each_kind(5)) {
      for (const size_t length : {size_t{1}, size_t{28}, size_t{64}, size_t{570}, longest})
        add_both_ways(sa, length);
    }
    shuffle();
    run(limits::kMaxBatchPackets);
  }
}

TEST_P(Conformance, EveryBatchSize) {
  std::vector<Sa> sas;
  for (const char* name : {"aes128gcm16", "aes128-sha1", "seed-sha256", "seal-sha256"}) {
    sas.push_back(load_random(*find_suite(name), true));
  }
  for (size_t jobs = 1; jobs <= 34; ++jobs) {
    for (const Sa& sa : sas) {
      for (size_t i = 0; i < jobs; ++i) add_sealing(sa, make_packet(sa, 40 + 7 * i));
    }
    run(jobs);
  }
}

TEST_P(Conformance, AFlippedBitInAnyFieldFailsThatPacketAlone) {
  for (const Sa& sa : load_each_kind()) {
    const Packet packet = make_packet(sa, 21);
    const bool has_hmac = sa.suite->hmac != Hmac::kNone;
    // A combined mode takes the SPI from its key, so there it is flipped in the key.
    for (size_t bit = has_hmac ? 0 : 32; bit < 8 * packet.esp.size(); ++bit) {
      Packet forged = packet;
      forged.esp[bit / 8] ^= 1 << bit % 8;
      add_opening(sa, forged, JobStatus::kAuthFailed);
      if (bit % 7 == 0) add_opening(sa, packet);
    }
    const auto refuse_under = [&](const auto& change) {
      add_opening(load_variant(sa, change), packet, JobStatus::kAuthFailed);
    };
    refuse_under([](Sa& other) { other.esn = !other.esn; });
    refuse_under([&](Sa& other) { (has_hmac ? other.auth_key : other.key).back() ^= 1; });
    if (!has_hmac) refuse_under([](Sa& other) { other.spi ^= 0x100; });
    for (unsigned bit = 0; sa.esn && bit < 32; ++bit) {
      Packet forged = packet;
      forged.sequence_high ^= 1U << bit;
      add_opening(sa, forged, JobStatus::kAuthFailed);
    }
  }
  run();
}

TEST_P(Conformance, OpensAnyAmountOfPadding) {
  for (const Suite& suite : all_suites()) {
    const Sa sa = load_random(suite, false);
    for (size_t padding = 0; padding <= 255; ++padding) {
      // Only CBC needs the text to end on a boundary.
      const size_t length = 62 + (suite.is_cbc() ? 256 - padding : 0);
      add_opening(sa, make_packet(sa, length, suite.is_cbc() ? padding / 16 * 16 : padding));
    }
  }
  run();
}

TEST_P(Conformance, RefusesAuthenticPacketsWithWrongPadding) {
  for (const Sa& sa : load_each_kind()) {
    for (const char* end : {"ff04", "0f04", "01030204", "00000204"}) {
      const Data padded = Data(16 - hex(end).size(), 0xaa) + hex(end);
      add_opening(sa, {sa.reference->seal(padded, 1, sa.epoch.iv(1)), 0, {}, 0},
                  JobStatus::kBadPadding);
    }
  }
  run();
}

TEST_P(Conformance, VerifiesWithoutACipherKeyAndChangesNothing) {
  for (const Sa& sa : load_each_kind()) {
    Packet packet = make_packet(sa, 1100);
    if (sa.suite->hmac == Hmac::kNone) {
      add_verifying(sa, packet, JobStatus::kNotDone);
      continue;
    }
    if (sa.suite->has_epochs()) {
      engine().load_key(sa.slot, {sa.suite, {}, sa.auth_key, sa.spi, sa.esn});
      add_sealing(sa, packet, JobStatus::kNotDone);
      add_opening(sa, packet, JobStatus::kNotDone);
    }
    add_verifying(sa, packet);
    packet.esp[10] ^= 1;
    add_verifying(sa, packet, JobStatus::kAuthFailed);
  }
  run();
}

TEST_P(Conformance, AWipedKeyDoesNothingAndItsSlotCanTakeAnotherSuite) {
  std::vector<Sa> sas = load_each_kind();
  for (const Sa& sa : sas) {
    engine().wipe_key(sa.slot);
    add_undone_jobs(sa);
  }
  run();

  for (size_t i = 0; i < sas.size(); ++i) {
    sas[i].slot = KeySlot(sas.size() - 1 - i);
    add_both_ways(load(sas[i]), 100);
  }
  run();
}

TEST_P(Conformance, AnUnknownTransformIsNotDone) {
  // The GPU has a few bits for a transform, in which the larger numbers would pass for known ones.
  for (const unsigned number : {kTransforms + 1, kTransforms, 0U, 17U, 20U, 132U, 255U}) {
    SCOPED_TRACE(testing::Message() << "transform " << number);
    for (const char* name : {"aes128-sha256", "aes128ctr-sha256", "aes128gcm16"}) {
      expect_not_done(name,
                      [&](Suite& suite) { suite.transform = static_cast<Transform>(number); });
    }
  }
}

TEST_P(Conformance, AnUnknownMissingOrSurplusHmacIsNotDone) {
  expect_not_done("aes128-sha256", [](Suite& suite) { suite.hmac = Hmac{255}; });
  expect_not_done("aes128ctr-sha256", [](Suite& suite) { suite.hmac = Hmac::kNone; });
  expect_not_done("chacha20poly1305", [](Suite& suite) { suite.hmac = Hmac::kSha1; });
}

TEST_P(Conformance, ASlotThatNeverHeldAKeyIsNotDone) {
  for (Sa sa : load_each_kind()) {
    add_both_ways(sa, 100);
    sa.slot = KeySlot{kKeySlots - 1};
    add_undone_jobs(sa);
  }
  run();
}

INSTANTIATE_TEST_SUITE_P(Engines, Conformance,
                         testing::Values("cpu_portable", "cpu_avx512", "cpu_gfni", "cpu_workers",
                                         "kernels_on_host", "gpu", "auto"),
                         EngineTest::name);

}  // namespace
}  // namespace warpseal::test
