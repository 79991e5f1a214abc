#pragma once

#include <prometheus/collectable.h>

#include <memory>
#include <mutex>
#include <vector>

#include "daemon/monitoring/exporter.h"
#include "daemon/monitoring/health.h"

struct MHD_Connection;
struct MHD_Daemon;

namespace warpseal {

// Serves /metrics, /healthz and /readyz. No client can hold up another, or the daemon's stop: each
// has a thread, and past a limit the oldest gives way to the newest.
class WebServer {
 public:
  WebServer(const std::string& address, std::shared_ptr<prometheus::Collectable> metrics,
            const Health& health);

 private:
  // Open connections, oldest first.
  class Connections {
   public:
    explicit Connections(size_t limit) : limit_(limit) {}

    // Makes it the newest, and shuts the oldest down if there are too many.
    void add(MHD_Connection* connection);
    void remove(MHD_Connection* connection);
    bool has(MHD_Connection* connection);

   private:
    size_t limit_;
    std::mutex mutex_;
    std::vector<MHD_Connection*> all_;
  };
  struct Callbacks;

  bool answer(MHD_Connection* connection, std::string_view path);
  bool answer_scrape(MHD_Connection* connection);

  Exporter exporter_;
  const Health& health_;
  Connections clients_;
  Connections scrapes_;  // whose answers have not been read yet
  std::mutex rendering_;
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
};

}  // namespace warpseal
