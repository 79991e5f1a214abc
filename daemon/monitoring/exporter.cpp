#include "daemon/monitoring/exporter.h"

#include <prometheus/text_serializer.h>
#include <zlib.h>

#include <sstream>

#include "common/time.h"

namespace warpseal {
namespace {

std::string gzipped(std::string text) {
  constexpr int kWithGzipHeader = 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kWithGzipHeader, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  return packed.substr(0, stream.total_out);
}

template <class Builder>
auto& register_family(Builder builder, const char* name, const char* help,
                      prometheus::Registry& registry) {
  return builder.Name(name).Help(help).Register(registry);
}

}  // namespace

Exporter::Exporter(std::shared_ptr<prometheus::Collectable> metrics)
    : metrics_(std::move(metrics)),
      bytes_(register_family(prometheus::BuildCounter(), "exposer_transferred_bytes_total",
                             "Bytes of the answers to scrapes.", own_)
                 .Add({})),
      scrapes_(register_family(prometheus::BuildCounter(), "exposer_scrapes_total",
                               "Scrapes answered.", own_)
                   .Add({})),
      microseconds_(
          register_family(prometheus::BuildSummary(), "exposer_request_latencies",
                          "Microseconds taken to make the answer to a scrape.", own_)
              .Add({}, prometheus::Summary::Quantiles{{0.5, 0.05}, {0.9, 0.01}, {0.99, 0.001}})) {}

std::string Exporter::render(bool in_gzip) {
  const Instant start = Clock::now();
  std::ostringstream text;
  prometheus::TextSerializer().Serialize(text, own_.Collect());
  prometheus::TextSerializer().Serialize(text, metrics_->Collect());
  std::string page = in_gzip ? gzipped(std::move(text).str()) : std::move(text).str();
  bytes_.Increment(static_cast<double>(page.size()));
  scrapes_.Increment();
  microseconds_.Observe(in_seconds(Clock::now() - start) * 1e6);
  return page;
}

}  // namespace warpseal
