#include "daemon/control/server.h"

#include <spdlog/spdlog.h>

#include "daemon/control/connections.h"
#include "daemon/control/messages.h"
#include "daemon/control/operations.h"

namespace warpseal::control {
namespace {

// Acquires come again, so a client that lags is spared them.
constexpr size_t kMaxBacklogForAcquire = 64 << 10;
constexpr std::chrono::seconds kPatienceForKeyManager{10};

Json failure(std::string_view kind, std::string_view why) {
  return {{"ok", false}, {"error", kind}, {"message", why}};
}

}  // namespace

Server::Server(EventLoop& loop, const std::filesystem::path& path, Gateway& gateway,
               Reloader* reloader, ControlCounters& counters)
    : gateway_(gateway),
      reloader_(reloader),
      counters_(counters),
      key_manager_due_(Clock::now() + kPatienceForKeyManager),
      listener_(loop, path,
                {[this](ClientId client, std::string_view line) { handle_line(client, line); },
                 [this](ClientId client) { forget(client); }}) {}

void Server::announce(std::span<const Event> events) {
  if (key_manager_due_ && Clock::now() > *key_manager_due_) {
    key_manager_due_.reset();
    const bool is_missing = gateway_.ike_tunnels().empty() ? subscribers_.empty() && owners_.empty()
                                                           : takers_of_connections_.empty();
    if (is_missing && gateway_.snapshot()->tunnels->has_negotiated()) {
      const IkeFailure::Words& words = IkeFailure::kWords[IkeFailure::kStrongswanStopped];
      spdlog::warn("tunnels with IKE are down: {}. {}", words.cause, words.remedy);
    }
  }
  if (subscribers_.empty()) return;
  for (const Event& event : events) {
    const std::string line = as_line(as_json(event));
    for (const ClientId client : subscribers_) {
      const bool lags = listener_.backlog(client) > kMaxBacklogForAcquire;
      if (!lags || !std::holds_alternative<Acquire>(event)) listener_.send(client, line);
    }
  }
}

void Server::announce_reload() {
  key_manager_due_ = Clock::now() + kPatienceForKeyManager;
  if (gateway_.ike_tunnels().empty() && !has_given_connections_) return;
  const std::string line = as_line({{"event", "connections"}});
  for (const ClientId client : subscribers_) listener_.send(client, line);
}

void Server::handle_line(ClientId client, std::string_view line) {
  Json request = Json::parse(line, nullptr, false);
  Json id;
  std::optional<Json> fields;
  try {
    if (!request.is_object())
      throw Refusal(Refusal::kInvalid, "a message is a JSON object on one line");
    if (const auto given = request.find("id"); given != request.end()) {
      if (!given->is_primitive()) throw Field(*given, "id").invalid("a number or a string");
      id = *given;
    }
    fields = carry_out(client, request, id);
  } catch (const Refusal& refusal) {
    spdlog::debug("a control request was refused: {}", refusal.what());
    fields = failure(Refusal::kNames[refusal.kind], refusal.what());
  } catch (const std::exception& error) {
    spdlog::warn("a control request failed: {}", error.what());
    fields = failure("failed", error.what());
  }
  if (fields) answer(client, id, *std::move(fields));
  gateway_.supervisor().bell().ring();  // a change leaves work for its next tick
}

std::optional<Json> Server::carry_out(ClientId client, Json& request, const Json& id) {
  const Field root(request);
  if (root["version"].number(0, UINT64_MAX) != kVersion) {
    throw Refusal(Refusal::kUnsupported, fmt::format("this daemon needs version {}", kVersion));
  }
  const std::string operation = root["op"].text();
  for (const char* name : {"version", "id", "op"}) request.erase(name);

  if (operation == "hello") {
    root.allow_only({"subscribe", "own"});
    const bool subscribes = root.flag("subscribe");
    if (root.flag("own")) owners_.insert(client);
    if (subscribes) subscribers_.insert(client);
    count_key_managers();
    Json hosts = Json::array();
    for (size_t port = 0; port < gateway_.port_count(); ++port) {
      const HostQueues* host = gateway_.host_queues(port);
      if (host != nullptr && gateway_.port_role(port) == Role::kCipher)
        hosts.push_back(host->interface);
    }
    return Json{
        {"daemon", WARPSEAL_VERSION},
        {"file", reloader_ != nullptr ? Json(std::filesystem::absolute(reloader_->file()).string())
                                      : Json()},
        {"host_interface", hosts.empty() ? Json() : hosts.front()},
        {"host_interfaces", hosts}};
  }
  if (operation == "reload" && reloader_ != nullptr) {
    root.allow_only({});
    reload(client, id);
    return std::nullopt;
  }
  if (operation == "list_connections") {
    Json page = list_connections(gateway_, root);
    if (!root.find("after")) {
      gateway_.supervisor().negotiate([](NegotiatedSas& sas) { sas.forget_bad_settings(); });
    }
    has_given_connections_ |= !page["connections"].empty();
    takers_of_connections_.insert(client);
    count_key_managers();
    if (page["next"].is_null()) {
      gateway_.supervisor().negotiate([](NegotiatedSas& sas) { sas.acquire_kept_up(); });
    }
    return page;
  }
  if (auto traced = traces_.operate(client, operation, root)) return traced;
  Json fields =
      operate(gateway_, operation, root, owners_.contains(client) ? Owner{client} : Owner::kNone);
  if (operation == "status") fields["lost_log_lines"] = counters_.lost_log_lines.value();
  return fields;
}

void Server::reload(ClientId client, const Json& id) {
  listener_.set_paused(client, true);
  reloader_->request([this, client, id](const Reloader::Outcome& outcome) {
    Json fields = outcome.errors.empty()
                      ? Json::object()
                      : failure("invalid", "reload failed; the previous configuration is in use");
    fields["file"] = reloader_->file().string();
    fields["errors"] = outcome.errors;
    fields["warnings"] = outcome.warnings;
    answer(client, id, std::move(fields));
    listener_.set_paused(client, false);
  });
}

void Server::answer(ClientId client, const Json& id, Json fields) {
  fields.emplace("ok", true);
  if (!id.is_null()) fields["id"] = id;
  listener_.send(client, as_line(std::move(fields)));
}

void Server::forget(ClientId client) {
  gateway_.supervisor().bell().ring();
  traces_.forget(client);
  subscribers_.erase(client);
  takers_of_connections_.erase(client);
  const bool was_owner = owners_.erase(client) != 0;
  count_key_managers();
  if (!was_owner) return;
  const size_t sas = gateway_.supervisor().negotiate(
      [&](NegotiatedSas& all) { return all.remove_owned(Owner{client}); });
  spdlog::warn("strongSwan or another key manager disconnected{}",
               sas == 0 ? "" : fmt::format(", so its {} SAs were deleted", sas));
  key_manager_due_ = Clock::now() + kPatienceForKeyManager;
}

void Server::count_key_managers() {
  counters_.subscribers.set(subscribers_.size());
  gateway_.supervisor().negotiate([&](NegotiatedSas& sas) {
    sas.note_key_managers(
        {!subscribers_.empty() || !owners_.empty(), !takers_of_connections_.empty()});
  });
}

}  // namespace warpseal::control
