#include "tools/cli/pcap/capture_reader.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include <system_error>
#include <utility>

#include "common/text.h"

namespace warpseal::cli {
namespace {

std::unique_ptr<FrameSource> open_by_first_byte(FILE* file) {
  const int first = std::ungetc(std::getc(file), file);
  if (first == 0x1f)
    throw std::runtime_error("it looks compressed; pipe it in from zcat, with - as the input");
  return first == 0x0a ? open_pcapng(file) : open_pcap(file);
}

}  // namespace

CaptureReader::CaptureReader(const std::string& path)
    : name_(path == "-" ? "standard input" : printable(path)),
      file_(path == "-" ? stdin : std::fopen(path.c_str(), "rbe")) {
  if (file_ == nullptr)
    throw std::system_error(errno, std::generic_category(), "cannot read " + name_);
  if (struct stat status{}; fstat(fileno(file_), &status) == 0 && S_ISREG(status.st_mode)) {
    size_ = status.st_size;
  }
  try {
    source_ = open_by_first_byte(file_);
  } catch (const std::runtime_error& why) {
    throw std::runtime_error(
        fmt::format("cannot read {} as pcap or pcapng: {}", name_, printable(why.what())));
  }
  if (!source_->framing()) first_ = read();  // pcapng declares its interfaces on the way
  framing_ = source_->framing().value_or(Framing::kEthernet);
}

uint64_t CaptureReader::position() const {
  return size_ == 0 ? frame_bytes_ : ftello(file_);
}

bool CaptureReader::is_dry() const {
  pollfd input{fileno(file_), POLLIN, 0};
  return size_ == 0 && poll(&input, 1, 0) == 0;
}

std::optional<Frame> CaptureReader::next() {
  std::optional<Frame> frame = first_ ? std::exchange(first_, std::nullopt) : read();
  if (!frame) return frame;
  ++frames_;
  frame_bytes_ += frame->bytes.size();
  return frame->framing == framing_ ? frame : reframe(*frame, framing_, reframed_);
}

std::optional<Frame> CaptureReader::read() {
  try {
    if (!error_) return source_->next();
  } catch (const std::runtime_error& why) {
    error_ = fmt::format("cannot read {} past frame {}: {}; the output has the earlier frames",
                         name_, frames_, printable(why.what()));
  }
  return std::nullopt;
}

}  // namespace warpseal::cli
