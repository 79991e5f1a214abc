#include "tests/support/engines.h"

#include <cstdlib>

#include "gpu/gpu_engine.h"
#include "pipeline/engine/cpu_engine.h"
#include "tests/support/emulated_gpu_engine.h"

namespace warpseal::test {

void EngineTest::SetUp() {
  if (GetParam() != "gpu") {
    engine_ =
        GetParam() == "cpu" ? make_cpu_engine(kKeySlots) : make_emulated_gpu_engine(kKeySlots);
    return;
  }
  try {
    engine_ = make_gpu_engine(kKeySlots);
  } catch (const EngineUnavailable& why) {
    if (secure_getenv("WARPSEAL_REQUIRE_GPU") != nullptr) FAIL() << why.what();
    GTEST_SKIP() << why.what();
  }
}

}  // namespace warpseal::test
