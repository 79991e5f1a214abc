// The published experiments that the design draws on, repeated.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/bench/spot_check.h"

namespace warpseal::bench {

inline constexpr size_t kMiB = size_t{1} << 20;

struct Figure {
  std::string variant;
  std::string setting;  // what is swept
  double ours;
  std::string published = {};
};

struct Study {
  std::string name;
  std::string unit;
  std::string their_machine;
  std::vector<Figure> figures = {};
};

struct Scope {
  size_t max_bytes;
  bool has_gpu;
};

Study repeat_seed_study(const Scope& scope);
Study repeat_aes_study(const Scope& scope);
Study repeat_pilsung_study(const Scope& scope);
Study repeat_seal_study(const Scope& scope);

// ECB from the suite's CBC, a block at a time under an IV of zeros.
SpotCheck::Reference reference_ecb(std::string_view suite, ConstBytes key);
// The median of three runs by the clock. `prepare` and `check` are not timed.
double median_wall_seconds(const std::function<void()>& prepare, const std::function<void()>& run,
                           const std::function<void()>& check);

}  // namespace warpseal::bench
