#pragma once

#include <map>

#include "daemon/control/fields.h"
#include "daemon/control/listener.h"
#include "daemon/gateway/gateway.h"

namespace warpseal::control {

// The capture and the trace. Each is one client's, which reads it at its own pace.
class TraceService {
 public:
  explicit TraceService(Gateway& gateway) : gateway_(gateway) {}

  // Nothing, if the operation is not one of these.
  std::optional<Json> operate(ClientId client, const std::string& operation, const Field& request);
  void forget(ClientId client);

 private:
  struct Seen {
    TraceRecord record;
    size_t lane;
    std::vector<uint8_t> kept;
  };
  // What is known of a traced packet. Its lanes are read one by one, so in no sure order.
  struct Story {
    std::optional<Seen> arrival;
    std::optional<Seen> end;
    Json names = Json::object();
  };

  Json start_capture(ClientId client, const Field& request);
  Json start_trace(ClientId client, const Field& request);
  Json read_capture();
  Json read_trace();
  // Oldest first. `has_more` is set if a lane had more than its share.
  static std::vector<Seen> collect(TraceSession& session, bool& has_more);
  Json tell(Story& story);

  Gateway& gateway_;
  TraceSessions sessions_;
  ClientId capturing_ = 0;
  ClientId tracing_ = 0;
  // Numbers are not used again, since buffers keep those of earlier traces.
  uint32_t last_number_ = 0;
  uint32_t before_this_trace_ = 0;
  std::map<uint32_t, Story> stories_;
};

}  // namespace warpseal::control
