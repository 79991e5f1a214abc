#pragma once

#include "common/counter.h"
#include "pipeline/ipsec/rule_table.h"

namespace warpseal {

// The policies that the configuration lists, in their order. All lanes may search at once.
class PolicyTable {
 public:
  static constexpr uint32_t kNoPolicy = RuleTable::kNoRule;
  // The answer depends on what the flow does not show.
  static constexpr uint32_t kUndecided = kNoPolicy - 1;

  struct Count {
    Counter packets;
    Counter bytes;
  };

  PolicyTable(std::vector<Policy> policies, size_t lanes);

  // Before lanes have it: policies go on counting where those of the same name and action were.
  void continue_counts_of(const PolicyTable& earlier);
  // The default's follow the last policy's. Only that lane writes it.
  Count& count(size_t policy, size_t lane, Side from) const {
    return (*counts_[policy])[lane].from[from];
  }

  bool empty() const { return policies_.empty(); }
  size_t size() const { return policies_.size(); }
  const Policy& operator[](size_t index) const { return policies_[index]; }

  // The index of the first that matches.
  uint32_t match(const Flow& flow) const;

 private:
  struct alignas(64) LaneCounts {
    BySide<Count> from;
  };

  std::vector<RuleTable::Rule> rules(bool with_ports) const;

  std::vector<Policy> policies_;
  bool looks_at_protocols_;
  bool looks_at_ports_;
  RuleTable without_ports_;
  RuleTable with_ports_;
  std::vector<std::shared_ptr<std::vector<LaneCounts>>> counts_;
};

}  // namespace warpseal
