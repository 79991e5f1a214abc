#pragma once

#include <prometheus/exposer.h>

#include <optional>

#include "daemon/monitoring/health.h"

namespace warpseal {

// Serves /metrics, /healthz and /readyz. A process has one.
class WebServer {
 public:
  WebServer(const std::string& address, const std::shared_ptr<prometheus::Collectable>& metrics,
            const Health& health);

 private:
  std::optional<prometheus::Exposer> exposer_;
};

}  // namespace warpseal
