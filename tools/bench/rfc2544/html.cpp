// The report as one page that needs no script and no network.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tools/bench/rfc2544/results.h"

namespace warpseal::bench::rfc2544 {
namespace {

// Okabe and Ito's, which the colour-blind can tell apart.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                              "#e69f00", "#56b4e9", "#000000", "#999999"};
constexpr int kTicks = 5;

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    const bool is_markup = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return html;
}

std::string html_table(const Table& table) {
  std::string html = "<table>\n";
  for (const auto& row : table) {
    html += "<tr>";
    for (const std::string& cell : row) {
      html += fmt::format("<{0}>{1}</{0}>", &row == table.data() ? "th" : "td", escaped(cell));
    }
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

// So that each tick is 1, 2 or 5 times a power of ten.
double end_of_axis(double most) {
  if (most <= 0) return 1;
  const double power = std::pow(10, std::floor(std::log10(most / kTicks)));
  for (const int factor : {1, 2, 5}) {
    if (factor * power * kTicks >= most) return factor * power * kTicks;
  }
  return 10 * power * kTicks;
}

struct Chart {
  struct Line {
    std::string name;
    std::vector<std::pair<double, double>> points = {};
  };

  std::string svg() const {
    double max_x = 0;
    double max_y = 0;
    for (const Line& line : lines) {
      for (const auto& [x, y] : line.points) {
        max_x = std::max(max_x, x);
        max_y = std::max(max_y, y);
      }
    }
    const double end_x = end_of_axis(max_x);
    const double end_y = end_of_axis(max_y);
    const auto left = [&](double x) { return 70 + 500 * x / end_x; };
    const auto down = [&](double y) { return 290 - 250 * y / end_y; };
    std::string text;
    const auto label = [&](double x, double y, std::string_view words, const char* anchor,
                           const char* colour = "#333") {
      text += fmt::format(R"(<text x="{:.0f}" y="{:.0f}" text-anchor="{}" fill="{}">{}</text>)", x,
                          y, anchor, colour, escaped(words));
    };
    label(20, 20, y_name, "start");
    label(320, 332, x_name, "middle");
    for (int tick = 0; tick <= kTicks; ++tick) {
      const double x = end_x * tick / kTicks;
      const double y = end_y * tick / kTicks;
      text += fmt::format(R"(<path d="M70 {:.0f}h500" stroke="#ddd"/>)", down(y));
      label(62, down(y) + 4, fmt::format("{:g}", y), "end");
      label(left(x), 310, fmt::format("{:g}", x), "middle");
    }
    for (size_t i = 0; i < lines.size(); ++i) {
      const char* colour = kColours[i % kColours.size()];
      std::string points;
      for (const auto& [x, y] : lines[i].points) {
        points += fmt::format("{:.1f},{:.1f} ", left(x), down(y));
        text += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)", left(x),
                            down(y), colour);
      }
      text += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}"/>)", points, colour);
      label(585, 45 + 18 * static_cast<double>(i), lines[i].name, "start", colour);
    }
    return R"(<svg viewBox="0 0 680 340" role="img" font-size="13">)" + text + "</svg>\n";
  }

  const char* x_name;
  const char* y_name;
  std::vector<Line> lines = {};
};

}  // namespace

std::string as_html(const Results& results) {
  Chart throughput{"frame bytes", "Gbps without loss", {{"one size"}}};
  Chart loss{"Gbps offered", "% lost"};
  Chart latency{"Gbps offered", "p99 latency in microseconds, where nothing was lost"};
  for (const Findings& one : results.findings) {
    const auto gbps = [&](const Trial& trial) {
      return one.sizes.gbps_on_wire(trial.per_second());
    };
    if (one.sizes.bytes.size() > 1) throughput.lines.push_back({one.sizes.name});
    (one.sizes.bytes.size() > 1 ? throughput.lines.back() : throughput.lines.front())
        .points.emplace_back(one.sizes.mean(), one.throughput ? gbps(*one.throughput) : 0);
    auto& losses = loss.lines.emplace_back(Chart::Line{one.sizes.name}).points;
    auto& delays = latency.lines.emplace_back(Chart::Line{one.sizes.name}).points;
    std::vector<Trial> trials = one.by_load;
    if (one.throughput) trials.push_back(*one.throughput);
    std::ranges::sort(trials, {}, gbps);
    for (const Trial& trial : trials) {
      losses.emplace_back(gbps(trial), 100 * trial.loss());
      if (trial.latency) delays.emplace_back(gbps(trial), trial.latency->p99_us);
    }
  }
  std::ranges::sort(throughput.lines.front().points);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"/><title>warpseal: RFC 2544</title><style>
body {{ font-family: sans-serif; max-width: 48em; margin: 2em auto; }}
td, th {{ text-align: right; padding: 0.1em 0.7em; }}
</style></head><body>
<h1>warpseal: RFC 2544</h1>
<p>{}</p>
<h2>Throughput without loss</h2>
{}{}<h2>Latency</h2>
{}<h2>Loss by load</h2>
{}{}</body></html>
)",
                     escaped(describe_method(results)), throughput.svg(),
                     html_table(throughput_table(results)), latency.svg(), loss.svg(),
                     html_table(load_table(results)));
}

}  // namespace warpseal::bench::rfc2544
