// WARPSEAL_FUZZ names the target. Its seeds go into the corpus folder, the last argument.
#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include "common/file.h"
#include "pipeline/io/eal.h"
#include "tests/fuzz/targets.h"

namespace warpseal::test {
namespace {

FuzzTarget* chosen = nullptr;

FuzzTarget make_target(std::string_view name) {
  if (name == "config") return make_config_target();
  if (name == "state") return make_state_target();
  [[maybe_unused]] static const Eal* const kDpdk = new Eal({{}, {}, false, 1024});
  return name == "control" ? make_control_target() : make_packet_target(name);
}

}  // namespace
}  // namespace warpseal::test

using warpseal::test::chosen;

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  spdlog::set_level(spdlog::level::off);
  const char* name = secure_getenv("WARPSEAL_FUZZ");
  chosen = new auto(warpseal::test::make_target(name != nullptr ? name : ""));
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  for (size_t i = 0; std::filesystem::is_directory(corpus) && i < chosen->seeds.size(); ++i) {
    const auto& seed = chosen->seeds[i];
    warpseal::replace_file(corpus / fmt::format("seed-{}", i),
                           std::string(seed.begin(), seed.end()));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->feed({data, size});
  if (testing::Test::HasFailure()) std::abort();
  return 0;
}
