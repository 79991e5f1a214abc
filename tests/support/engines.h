#pragma once

#include <gtest/gtest.h>

#include "pipeline/engine/engine.h"

namespace warpseal::test {

// A test that runs once for each engine named: "cpu", "gpu" or "kernels_on_host". Without a GPU its
// "gpu" run is skipped, unless WARPSEAL_REQUIRE_GPU is set.
class EngineTest : public testing::TestWithParam<std::string> {
 public:
  static constexpr size_t kKeySlots = 256;

  static std::string name(const testing::TestParamInfo<std::string>& info) { return info.param; }

 protected:
  void SetUp() override;
  Engine& engine() { return *engine_; }

 private:
  std::unique_ptr<Engine> engine_;
};

}  // namespace warpseal::test
