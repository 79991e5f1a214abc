#include "daemon/monitoring/web_server.h"

#include <CivetServer.h>
#include <spdlog/spdlog.h>

namespace warpseal {
namespace {

// The library gives its callback nothing of ours.
const Health* probed_health = nullptr;

// Returns the status, or 0 to leave the request to the exposer.
int answer_probe(mg_connection* connection) {
  const char* uri = mg_get_request_info(connection)->local_uri;
  const std::string_view path = uri != nullptr ? uri : "";
  if (path != "/healthz" && path != "/readyz") return 0;
  const Instant now = Clock::now();
  const bool is_well =
      path == "/healthz" ? probed_health->is_alive(now) : probed_health->is_ready(now);
  mg_printf(connection, "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: 3\r\n\r\n%s\n",
            is_well ? "200 OK" : "503 Service Unavailable", is_well ? "ok" : "no");
  return is_well ? 200 : 503;
}

}  // namespace

WebServer::WebServer(const std::string& address,
                     const std::shared_ptr<prometheus::Collectable>& metrics,
                     const Health& health) {
  probed_health = &health;
  CivetCallbacks callbacks;
  callbacks.begin_request = answer_probe;
  try {
    // More threads than Prometheus has scrapers, so that a probe need not wait for one.
    exposer_.emplace(address, 4, &callbacks);
  } catch (const std::exception&) {
    throw std::runtime_error(fmt::format(
        "cannot listen on {}: the port is taken or the address is not this machine's; change "
        "metrics.listen",
        address));
  }
  exposer_->RegisterCollectable(metrics);
  spdlog::info("metrics at http://{}/metrics", address);
}

}  // namespace warpseal
