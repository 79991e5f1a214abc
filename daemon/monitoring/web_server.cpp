#include "daemon/monitoring/web_server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <spdlog/spdlog.h>

#include "common/limits.h"

namespace warpseal {
namespace {

bool respond(MHD_Connection* connection, unsigned status, std::string body,
             const char* encoding = nullptr) {
  auto* const kept = new std::string(std::move(body));
  const auto release = [](void* text) { delete static_cast<std::string*>(text); };
  const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
      MHD_create_response_from_buffer_with_free_callback_cls(kept->size(), kept->data(), release,
                                                             kept),
      MHD_destroy_response);
  if (response == nullptr) {
    release(kept);
    return false;
  }
  MHD_add_response_header(response.get(), "Content-Type", "text/plain; charset=utf-8");
  if (encoding != nullptr) MHD_add_response_header(response.get(), "Content-Encoding", encoding);
  return MHD_queue_response(connection, status, response.get()) == MHD_YES;
}

// The configuration has checked the form: ADDRESS:PORT, with IPv6 in brackets.
std::unique_ptr<addrinfo, void (*)(addrinfo*)> resolve(const std::string& address) {
  const size_t colon = address.rfind(':');
  const size_t bracket = address.starts_with('[') ? 1 : 0;
  addrinfo numeric{};
  numeric.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  getaddrinfo(address.substr(bracket, colon - 2 * bracket).c_str(), &address[colon + 1], &numeric,
              &found);
  return {found, freeaddrinfo};
}

}  // namespace

struct WebServer::Callbacks {
  static MHD_Result on_request(void* server, MHD_Connection* connection, const char* path,
                               const char* /*method*/, const char* /*version*/,
                               const char* /*upload*/, size_t* upload_bytes, void** request) {
    // An answer before the request's end would close the connection.
    if (std::exchange(*request, server) == nullptr || std::exchange(*upload_bytes, 0) != 0) {
      return MHD_YES;
    }
    try {
      return static_cast<WebServer*>(server)->answer(connection, path) ? MHD_YES : MHD_NO;
    } catch (const std::exception& error) {
      spdlog::warn("an HTTP request failed: {}", error.what());
      return MHD_NO;
    }
  }

  static void on_answered(void* server, MHD_Connection* connection, void** /*request*/,
                          MHD_RequestTerminationCode /*how*/) {
    static_cast<WebServer*>(server)->scrapes_.remove(connection);
  }

  // The library reports a connection's end before it closes the socket.
  static void on_connection(void* cookie, MHD_Connection* connection, void** /*context*/,
                            MHD_ConnectionNotificationCode event) {
    auto& server = *static_cast<WebServer*>(cookie);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) return server.clients_.add(connection);
    server.clients_.remove(connection);
    server.scrapes_.remove(connection);
  }
};

WebServer::WebServer(const std::string& address, std::shared_ptr<prometheus::Collectable> metrics,
                     const Health& health)
    : exporter_(std::move(metrics)),
      health_(health),
      clients_(limits::kHttpClients),
      scrapes_(limits::kHttpScrapes),
      daemon_(nullptr, MHD_stop_daemon) {
  if (const auto local = resolve(address)) {
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                           MHD_USE_ITC | (local->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0);
    // Its own limit leaves room for connections that are being closed.
    daemon_.reset(MHD_start_daemon(
        flags, 0, nullptr, nullptr, Callbacks::on_request, this, MHD_OPTION_SOCK_ADDR,
        local->ai_addr, MHD_OPTION_CONNECTION_LIMIT, unsigned{4 * limits::kHttpClients},
        MHD_OPTION_CONNECTION_TIMEOUT, static_cast<unsigned>(limits::kHttpIdleTime.count()),
        MHD_OPTION_NOTIFY_CONNECTION, Callbacks::on_connection, this, MHD_OPTION_NOTIFY_COMPLETED,
        Callbacks::on_answered, this, MHD_OPTION_END));
  }
  if (daemon_ == nullptr) {
    throw std::runtime_error(fmt::format(
        "cannot listen on {}: the port is taken or the address is not this machine's; change "
        "metrics.listen",
        address));
  }
  spdlog::info("metrics at http://{}/metrics", address);
}

bool WebServer::answer(MHD_Connection* connection, std::string_view path) {
  clients_.add(connection);
  if (path == "/metrics" || path.starts_with("/metrics/")) return answer_scrape(connection);
  if (path != "/healthz" && path != "/readyz") {
    return respond(connection, MHD_HTTP_NOT_FOUND, "try /metrics, /healthz or /readyz\n");
  }
  const Instant now = Clock::now();
  const bool is_well = path == "/healthz" ? health_.is_alive(now) : health_.is_ready(now);
  return is_well ? respond(connection, MHD_HTTP_OK, "ok\n")
                 : respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "no\n");
}

// With many tunnels a page takes seconds and many megabytes, so one is made at a time.
bool WebServer::answer_scrape(MHD_Connection* connection) {
  scrapes_.add(connection);
  const char* accepted =
      MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Accept-Encoding");
  const bool compresses = accepted != nullptr && std::strstr(accepted, "gzip") != nullptr;
  const std::lock_guard lock(rendering_);
  return scrapes_.has(connection) && !health_.is_stopping() &&
         respond(connection, MHD_HTTP_OK, exporter_.render(compresses),
                 compresses ? "gzip" : nullptr);
}

void WebServer::Connections::add(MHD_Connection* connection) {
  const std::lock_guard lock(mutex_);
  std::erase(all_, connection);
  all_.push_back(connection);
  if (all_.size() <= limit_) return;
  shutdown(MHD_get_connection_info(all_.front(), MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
           SHUT_RDWR);
  all_.erase(all_.begin());
}

void WebServer::Connections::remove(MHD_Connection* connection) {
  const std::lock_guard lock(mutex_);
  std::erase(all_, connection);
}

bool WebServer::Connections::has(MHD_Connection* connection) {
  const std::lock_guard lock(mutex_);
  return std::ranges::find(all_, connection) != all_.end();
}

}  // namespace warpseal
