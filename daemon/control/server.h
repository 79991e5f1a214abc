#pragma once

#include <set>

#include "daemon/control/trace_service.h"
#include "daemon/gateway/reloader.h"

namespace warpseal::control {

// Answers the control socket's clients and tells them of events, on the thread that changes the
// gateway.
class Server {
 public:
  // Without a reloader, reloads are refused. Throws if it cannot listen.
  Server(EventLoop& loop, const std::filesystem::path& path, Gateway& gateway, Reloader* reloader,
         ControlCounters& counters);

  // With each tick.
  void announce(std::span<const Event> events);
  void announce_reload();

 private:
  void handle_line(ClientId client, std::string_view line);
  // Nothing, if the answer comes later.
  std::optional<Json> carry_out(ClientId client, Json& request, const Json& id);
  void reload(ClientId client, const Json& id);
  void answer(ClientId client, const Json& id, Json fields);
  void forget(ClientId client);
  void count_key_managers();

  Gateway& gateway_;
  Reloader* reloader_;
  ControlCounters& counters_;
  std::set<ClientId> subscribers_;
  std::set<ClientId> owners_;
  std::set<ClientId> takers_of_connections_;
  bool has_given_connections_ = false;
  std::optional<Instant> key_manager_due_;
  TraceService traces_{gateway_};
  Listener listener_;
};

}  // namespace warpseal::control
