#include "pipeline/control/esn_check.h"

#include "pipeline/engine/cpu_engine.h"
#include "pipeline/engine/run_to_end.h"
#include "pipeline/ipsec/esp_input.h"

namespace warpseal {
namespace {

// For a peer with ESN that has been sending for a while.
constexpr uint64_t kHighHalvesTried = 16;

}  // namespace

void EsnCheck::remember(const InboundSa& sa, SaSecrets secrets) {
  const ConstBytes key = sa.spec.suite->has_epochs() ? ConstBytes() : secrets.key;
  sas_.insert_or_assign(
      sa.spec.spi,
      Known{&sa, {key.begin(), key.end()}, {secrets.auth_key.begin(), secrets.auth_key.end()}});
}

void EsnCheck::forget(const InboundSa& sa) {
  const auto found = sas_.find(sa.spec.spi);
  if (found != sas_.end() && found->second.sa == &sa)
    sas_.erase(found);  // its SPI may have passed on
}

void EsnCheck::examine(const EsnSample& sample) {
  const auto found = sas_.find(sample.spi);
  if (found == sas_.end()) return;
  Known& known = found->second;
  if (is_authentic_the_other_way(known, std::span(sample.esp).first(sample.length))) {
    known.proven_at = known.sa->window.highest();
  }
}

Trouble EsnCheck::trouble_of(const InboundSa& sa) const {
  const uint64_t highest = sa.window.highest();
  const Trouble seen = sa.errors.trouble(highest);
  if (seen == Trouble::kNone) return seen;
  const auto found = sas_.find(sa.spec.spi);
  return found != sas_.end() && found->second.proven_at == highest ? Trouble::kEsnDiffers : seen;
}

bool EsnCheck::is_authentic_the_other_way(const Known& known, ConstBytes esp) {
  if (engine_ == nullptr) {
    engine_ = make_cpu_engine(1);
    queue_ = engine_->make_queue({1, 1});
  }
  const SaSpec& spec = known.sa->spec;
  constexpr KeySlot kSlot{0};
  engine_->load_key(
      kSlot, {spec.suite, known.key, known.auth_key, static_cast<uint32_t>(spec.spi), !spec.esn});
  Wiped<std::array<uint8_t, kMaxJobBytes + kJobLineBytes>> room;
  const Bytes copy = Bytes(room.value).first(esp.size());
  bool is_authentic = false;
  for (uint64_t high = 0; !is_authentic && high < (spec.esn ? 1 : kHighHalvesTried); ++high) {
    std::ranges::copy(esp, copy.begin());
    const Bytes text = known.sa->framing.text_in(copy);
    if (text.empty()) break;
    queue_->jobs(0)[0] = {text.data(),
                          high << 32 | esp::sequence_of(copy),
                          load_be64(text.data() - 8),
                          kSlot,
                          static_cast<uint16_t>(text.size()),
                          operation_that_authenticates(*spec.suite),
                          0};
    run_to_end(*queue_, 1);
    is_authentic = queue_->results(0)[0].status == JobStatus::kDone;
  }
  engine_->wipe_key(kSlot);
  return is_authentic;
}

}  // namespace warpseal
