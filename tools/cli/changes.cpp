// The commands that change a running daemon: reload, address and route.
#include <spdlog/spdlog.h>

#include "daemon/control/client.h"
#include "tools/cli/daemon_flags.h"
#include "tools/cli/routes.h"

namespace warpseal::cli {
namespace {

struct Change {
  DaemonFlags daemon;
  control::Json request = control::Json::object();
};

// A daemon reloads only the file that it was started with.
std::optional<control::Json> refuse_another_file(control::Client& client,
                                                 const std::string& named) {
  const control::Json own = client.demand({{"op", "hello"}}).value("file", control::Json());
  std::error_code unreachable;
  if (!own.is_string() || std::filesystem::equivalent(own.get<std::string>(), named, unreachable)) {
    return std::nullopt;
  }
  const std::string why = fmt::format(
      "not reloaded: the daemon uses {}, not {}; copy the changes there, or restart the daemon "
      "with the other file",
      printable(own.get<std::string>()), printable(named));
  return control::Json{{"ok", false}, {"error", "invalid"}, {"message", why}, {"file", own}};
}

control::Json answer_to(const Change& change) {
  control::Client client(change.daemon.socket_path());
  if (change.request["op"] == "reload" && !change.daemon.config.empty()) {
    if (auto refusal = refuse_another_file(client, change.daemon.config)) return *refusal;
  }
  return client.call(change.request);
}

bool ask_for(const Change& change) {
  const control::Json answer = answer_to(change);
  const bool is_done = answer.value("ok", false);
  if (change.daemon.json) {
    fmt::print("{}", control::as_line(answer));
    return is_done;
  }
  const auto lines_of = [&](const char* name) {
    return answer.value(name, std::vector<std::string>());
  };
  for (const std::string& error : lines_of("errors")) spdlog::error("{}", error);
  for (const std::string& warning : lines_of("warnings")) spdlog::warn("{}", warning);
  if (!is_done) {
    spdlog::error("{}", answer.value("message", "refused"));
  } else if (answer.contains("file")) {
    fmt::print("{}: reloaded\n", printable(answer.value("file", "")));
  }
  return is_done;
}

class ChangeCommand {
 public:
  ChangeCommand(CLI::App& parent, Task& task, const std::string& name, const char* description,
                const std::string& operation)
      : command_(*parent.add_subcommand(name, description)),
        change_(on_command(command_, task, ask_for)) {
    change_.daemon.add_to(command_);
    change_.request["op"] = operation;
  }

  void add_field(const char* shown, const char* field, const char* description) {
    command_.add_option_function<std::string>(shown, setter<std::string>(field), description)
        ->required();
  }
  // PORT SUBNET [VIA], or SUBNET alone with a flag that says where it leads.
  void add_route_fields(bool adds) {
    const auto set_words = [&request = change_.request, &command = command_,
                            adds](const std::vector<std::string>& words) {
      const bool has_port = command.count("--tunnel") + command.count("--type") == 0;
      const std::vector<const char*> fields = !has_port ? std::vector{"to"}
                                              : adds    ? std::vector{"port", "to", "via"}
                                                        : std::vector{"port", "to"};
      if (words.size() != fields.size()) {
        throw CLI::ValidationError(
            "ROUTE", fmt::format("give PORT SUBNET{}, or SUBNET with --tunnel or --type",
                                 adds ? " VIA" : ""));
      }
      for (size_t i = 0; i < words.size(); ++i) request[fields[i]] = words[i];
    };
    command_
        .add_option_function<std::vector<std::string>>(
            "ROUTE", set_words,
            adds ? "As in plain 10.9.0.0/16 10.1.0.254; with --tunnel or --type, only the subnet"
                 : "As in plain 10.9.0.0/16; with --tunnel or --type, only the subnet")
        ->required();
    CLI::Option* tunnel =
        add_optional<std::string>("tunnel", "The name of a tunnel with an interface");
    CLI::Option* type =
        add_optional<std::string>("type", "Drop the packets; unreachable also tells the sender")
            ->check(CLI::IsMember({"blackhole", "unreachable"}))
            ->excludes(tunnel);
    add_optional<std::string>("vrf", "With --type; default: main")->needs(type);
    if (!adds) return;
    add_optional<uint32_t>("metric", "With --tunnel or --type; the lowest wins; default: 0");
    add_optional<uint32_t>("weight", "Its share among the tunnels with that metric; default: 1")
        ->needs(tunnel);
  }
  void add_vlan() {
    using Ids = std::vector<unsigned>;
    command_
        .add_option_function<Ids>("--vlan", setter<Ids>("vlan"), "ID, or OUTER,INNER; 0 for none")
        ->delimiter(',')
        ->allow_extra_args(false);
  }

 private:
  template <class Value>
  CLI::Option* add_optional(const char* field, const char* description) {
    return command_.add_option_function<Value>(std::string("--") + field, setter<Value>(field),
                                               description);
  }
  template <class Value>
  std::function<void(const Value&)> setter(const char* field) {
    return [&request = change_.request, field](const Value& value) { request[field] = value; };
  }

  CLI::App& command_;
  Change& change_;
};

}  // namespace

void add_changes(CLI::App& app, Task& task) {
  const ChangeCommand reload(app, task, "reload", "Reload the daemon's configuration file",
                             "reload");

  constexpr const char* kPort = "Its name, such as plain or cipher";
  CLI::App& address = *app.add_subcommand("address", "Change a port's addresses until a restart");
  CLI::App& route = *app.add_subcommand("route", "Show the routes, or change them until a restart");
  add_route_reports(route, task);
  for (const std::string verb : {"add", "delete"}) {
    const bool adds = verb == "add";
    const char* description = adds ? "Add an entry" : "Delete an entry added by this command";
    ChangeCommand of_address(address, task, verb, description, verb + "_address");
    of_address.add_field("PORT", "port", kPort);
    of_address.add_field("ADDRESS", "address", "As in 192.0.2.9/24");
    ChangeCommand of_route(route, task, verb, description, verb + "_route");
    of_route.add_route_fields(adds);
    if (!adds) continue;
    of_address.add_vlan();
    of_route.add_vlan();
  }
  address.require_subcommand(1);
  route.require_subcommand(1);
}

}  // namespace warpseal::cli
