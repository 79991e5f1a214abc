// The lane's work for a packet is a few hundred instructions, of which calls would be a third.
#pragma once

// For a step that nearly every packet takes.
#define WARPSEAL_HOT [[gnu::always_inline]] inline
#define WARPSEAL_HOT_LAMBDA __attribute__((always_inline))
// For one that few do, so that the loop around its call keeps its registers.
#define WARPSEAL_COLD [[gnu::cold, gnu::noinline]]

namespace warpseal {

// After a row of tests that it takes for even bets, GCC compiles what follows for size.
WARPSEAL_HOT constexpr bool usually(bool condition) {
  return __builtin_expect_with_probability(condition ? 1 : 0, 1, 0.999) != 0;
}

// For the commoner of two cases that both have to be fast: it only lays that one out straight.
WARPSEAL_HOT constexpr bool often(bool condition) {
  return __builtin_expect_with_probability(condition ? 1 : 0, 1, 0.8) != 0;
}

}  // namespace warpseal
