#include "tools/bench/papers_bench.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "common/cores.h"
#include "common/text.h"
#include "tools/bench/cuda/device_data.h"
#include "tools/bench/papers/study.h"
#include "tools/bench/progress.h"

namespace warpseal::bench {
namespace {

std::string name_of_cpu() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return printable(trimmed(line.substr(line.find(':') + 1)));
  }
  return "an unknown CPU";
}

}  // namespace

std::string run_papers_bench(size_t max_bytes, bool json) {
  const auto gpu = name_of_gpu();
  const std::string machine = fmt::format("{}; {} threads of {}", gpu.value_or("no GPU"),
                                          allowed_cores().size(), name_of_cpu());
  std::string text = fmt::format("Ours: {}. Every output is verified.\n", machine);
  nlohmann::ordered_json studies;
  for (const auto repeat :
       {repeat_seed_study, repeat_aes_study, repeat_pilsung_study, repeat_seal_study}) {
    show_progress(fmt::format("study {} of 4", studies.size() + 1));
    const Study study = repeat({max_bytes, gpu.has_value()});
    text += fmt::format("\n{}, in {}. Theirs: {}.\n", study.name, study.unit, study.their_machine);
    if (study.figures.empty()) text += "  skipped: it needs a GPU\n";
    auto figures = nlohmann::ordered_json::array();
    for (const auto& [variant, setting, ours, published] : study.figures) {
      text += fmt::format("  {:<48}{:>14}{:>10.4g}{}\n", variant, setting, ours,
                          published.empty() ? "" : "   published: " + published);
      figures.push_back(
          {{"variant", variant}, {"setting", setting}, {"ours", ours}, {"published", published}});
    }
    studies.push_back({{"study", study.name},
                       {"unit", study.unit},
                       {"their_machine", study.their_machine},
                       {"figures", figures}});
  }
  if (!json) return text;
  return nlohmann::ordered_json{{"machine", machine}, {"studies", studies}}.dump() + "\n";
}

}  // namespace warpseal::bench
