#pragma once

#include <map>

#include "pipeline/control/keyring.h"
#include "pipeline/ipsec/shared_state.h"

namespace warpseal {

// Tells a peer that disagrees about ESN from one with a wrong key: a packet that a static SA has
// refused is tried the other way, on an engine of its own. Negotiated SAs cannot disagree.
class EsnCheck {
 public:
  // The SA lasts until it is forgotten.
  void remember(const InboundSa& sa, SaSecrets secrets);
  void forget(const InboundSa& sa);
  void forget_all() { sas_.clear(); }

  void examine(const EsnSample& sample);
  Trouble trouble_of(const InboundSa& sa) const;

 private:
  struct Known {
    const InboundSa* sa;
    SecretBytes key;
    SecretBytes auth_key;
    std::optional<uint64_t> proven_at = {};  // the top of its window then
  };

  bool is_authentic_the_other_way(const Known& known, ConstBytes esp);

  std::map<Spi, Known> sas_;
  std::unique_ptr<Engine> engine_;  // made when first needed
  std::unique_ptr<EngineQueue> queue_;
};

}  // namespace warpseal
