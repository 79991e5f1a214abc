#pragma once

#include <CLI/CLI.hpp>

namespace warpseal::bench::rfc2544 {

struct GatewayCounts;
struct Wiring;

// warpseal-bench rfc2544.
class Command {
 public:
  explicit Command(CLI::App& command);

  // After parsing. Says whether every size had a rate without loss.
  bool run(bool json) const;

 private:
  Wiring wiring() const;
  void check_queues(const GatewayCounts& gateway) const;

  std::string send_;
  std::string receive_;
  std::string source_ = "198.18.0.2";
  std::string gateway_ = "198.18.0.1";
  std::string destination_ = "198.19.0.2";
  std::string metrics_ = "127.0.0.1:9737";
  std::vector<std::string> sizes_{"64", "128", "256", "512", "1024", "1280", "1518", "imix"};
  double seconds_ = 10;
  double line_gbps_ = 0;
  double resolution_ = 1;
  std::string html_;
  std::string direction_ = "encrypt";
  std::string config_;
  uint16_t queues_ = 1;
  uint16_t esp_queues_ = 1;
  std::string cores_;
};

}  // namespace warpseal::bench::rfc2544
