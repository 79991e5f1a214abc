#pragma once

#include <prometheus/counter.h>
#include <prometheus/registry.h>
#include <prometheus/summary.h>

#include <memory>
#include <string>

namespace warpseal {

// Makes the page that Prometheus scrapes, with the figures about scrapes that prometheus-cpp's own
// server adds.
class Exporter {
 public:
  explicit Exporter(std::shared_ptr<prometheus::Collectable> metrics);

  std::string render(bool in_gzip);

 private:
  std::shared_ptr<prometheus::Collectable> metrics_;
  prometheus::Registry own_;
  prometheus::Counter& bytes_;
  prometheus::Counter& scrapes_;
  prometheus::Summary& microseconds_;
};

}  // namespace warpseal
