#include "pipeline/ipsec/epoch_ring.h"

#include <gmock/gmock.h>

#include "pipeline/control/key_builder.h"
#include "tests/support/manual_engine.h"
#include "tests/support/published.h"

namespace warpseal::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr size_t kSlots = 6;

class EpochRingTest : public testing::Test {
 protected:
  OutboundEpochs& outbound(Epoch start, uint64_t epoch_bytes) {
    return outbound_.emplace(EpochSecret{}, KeySlot{10}, kSlots, requests, start, epoch_bytes);
  }

  // Plays the key workers. Returns the numbers of the epochs asked for.
  std::vector<uint64_t> build() {
    std::vector<uint64_t> numbers;
    while (const auto slot = requests.take()) {
      numbers.push_back((*slot)->epoch.number);
      (*slot)->building = false;
    }
    return numbers;
  }

  // An authentic packet comes and retires. Returns what is built after that.
  std::vector<uint64_t> receive(Epoch epoch) {
    if (inbound.find(epoch) == nullptr) inbound.demand(epoch);
    build();
    EpochSlot* slot = inbound.find(epoch);
    if (slot == nullptr) throw std::logic_error("no slot for an authentic packet");
    inbound.take(*slot);
    inbound.release(slot->key, true);
    return build();
  }

  EpochRequests requests{kSlots};
  InboundEpochs inbound{{}, KeySlot{20}, kSlots, requests};

 private:
  std::optional<OutboundEpochs> outbound_;
};

TEST_F(EpochRingTest, TheSenderFlipsAfterEpochBytesAndReusesASlotOnlyWhenItsJobsHaveRetired) {
  OutboundEpochs& ring = outbound({7, 0}, 4096);
  EXPECT_FALSE(ring.is_ready());
  EXPECT_THAT(build(), ElementsAre(0, 1, 2, 3, 4, 5));
  std::vector<KeySlot> in_flight;
  for (uint64_t i = 0; i < 2 * kSlots; ++i) {
    ASSERT_TRUE(ring.is_ready());
    const auto [key, iv] = ring.take(2048);
    EXPECT_EQ(iv.high, 7U);
    EXPECT_EQ(iv.low, i / 2 << 24 | i % 2);
    in_flight.push_back(key);
  }
  ring.release(in_flight[0]);
  EXPECT_THAT(build(), IsEmpty());
  EXPECT_FALSE(ring.is_ready());
  ring.release(in_flight[1]);
  EXPECT_FALSE(ring.is_ready());
  EXPECT_THAT(build(), ElementsAre(6));
  EXPECT_EQ(ring.take(1).iv.low, uint64_t{6} << 24);
}

TEST_F(EpochRingTest, NeitherTheIndexNorTheEpochWraps) {
  OutboundEpochs& ring = outbound({7, Epoch::kMaxNumber}, UINT64_MAX);
  build();
  for (uint32_t i = 1; i < 1U << 24; ++i) ring.release(ring.take(1).key);
  EXPECT_EQ(ring.take(1).iv.low, UINT64_MAX);
  const Iv next = ring.take(1).iv;
  EXPECT_EQ(next.high, 8U);
  EXPECT_EQ(next.low, 0U);
}

TEST_F(EpochRingTest, TheReceiverBuildsAheadAndKeepsTheEpochBehind) {
  EXPECT_EQ(inbound.find({0, 0}), nullptr);
  EXPECT_THAT(receive({7, 100}), ElementsAre(101, 102, 103));
  for (uint64_t number = 101; number < 120; ++number) {
    EXPECT_THAT(receive({7, number}), ElementsAre(number + 3));
    EXPECT_NE(inbound.find({7, number - 1}), nullptr);
  }
  EXPECT_THAT(receive({7, 3}), IsEmpty());
  for (uint64_t number = 118; number <= 122; ++number)
    EXPECT_NE(inbound.find({7, number}), nullptr);
}

TEST_F(EpochRingTest, AFailedPacketMovesNothing) {
  receive({7, 0});
  EpochSlot& ahead = *inbound.find({7, 3});
  inbound.take(ahead);
  inbound.release(ahead.key, false);
  EXPECT_THAT(build(), IsEmpty());
}

TEST_F(EpochRingTest, ALatePacketOfTheFormerRunDoesNotUndoTheNewOne) {
  receive({7, 50});
  EXPECT_THAT(receive({8, 0}), ElementsAre(1, 2, 3));
  EXPECT_THAT(receive({7, 51}), IsEmpty());
  EXPECT_THAT(receive({8, 1}), ElementsAre(4));
}

TEST_F(EpochRingTest, ASlotWithAJobInFlightIsNeverTaken) {
  receive({7, 0});
  EpochSlot& busy = *inbound.find({7, 0});
  inbound.take(busy);
  for (uint64_t run = 8; run < 30; ++run) receive({run, 5});
  EXPECT_EQ(busy.epoch, (Epoch{7, 0}));
}

TEST_F(EpochRingTest, TheWorkersDeriveThePublishedKeys) {
  const auto file = read_vectors("own-suites.json");
  ManualEngine engine;
  KeyCounters counters;
  for (const auto& vector : file.at("vectors")) {
    if (!vector.contains("epoch_key")) continue;
    const Data key = bytes_in(vector, "key");
    const Data iv = bytes_in(vector, "iv");
    const EpochSecret secret{
        find_suite(vector.at("suite").get<std::string>()), {key.begin(), key.end()}, {}, 0, false};
    EpochSlot slot{&secret, KeySlot{0}, Epoch::of({load_be64(iv.data()), load_be64(&iv[8])})};
    requests.post(&slot);
    KeyBuilder(engine, counters).serve(requests);
    EXPECT_EQ(engine.keys[KeySlot{0}], bytes_in(vector, "epoch_key"));
  }
  EXPECT_EQ(counters.built, 4U);
}

}  // namespace
}  // namespace warpseal::test
