#include "tools/cli/command.h"
#include "tools/cli/pcap/command.h"

namespace warpseal::cli {

void add_pcap(CLI::App& app, Task& task) {
  CLI::App& pcap = *app.add_subcommand("pcap", "Run a capture file through a config's tunnels");
  pcap.require_subcommand(1);
  for (const bool encrypts : {true, false}) {
    CLI::App& command =
        encrypts
            ? *pcap.add_subcommand("encrypt", "Encrypt packets as if they came to the plain port")
            : *pcap.add_subcommand("decrypt", "Decrypt ESP packets of either direction");
    PcapOptions& options = on_command(command, task, run_pcap);
    options.encrypts = encrypts;
    command.add_option("-c,--config", options.config, "The gateway's configuration")
        ->required()
        ->type_name("FILE");
    command.add_option("IN", options.input, "A pcap or pcapng file, or - for standard input")
        ->required();
    command.add_option("OUT", options.output, "The pcap file to write, or - for standard output")
        ->required();
    command.add_flag("--json", options.json, "Print the final counts as one JSON object");
    if (encrypts) continue;
    command.add_option("--esn-high", options.esn_high,
                       "With ESN, try 1,024 values for the high 32 bits, starting at this value");
  }
}

}  // namespace warpseal::cli
