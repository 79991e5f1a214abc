#include "tools/cli/pcap/capture_writer.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "common/text.h"
#include "tools/cli/pcap/pcapng.h"

namespace warpseal::cli {
namespace {

// In the order of Framing.
constexpr std::array kLinkTypes{DLT_EN10MB, DLT_LINUX_SLL, DLT_LINUX_SLL2, DLT_RAW};
constexpr int kSnapLength = 262144;

bool is_same_file(const std::string& one, int standard, const std::string& other) {
  const auto look_at = [](const std::string& path, int dash, struct stat& status) {
    return (path == "-" ? fstat(dash, &status) : stat(path.c_str(), &status)) == 0;
  };
  struct stat first {};
  struct stat second {};
  return look_at(one, standard, first) && look_at(other, STDOUT_FILENO, second) &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool holds_something_else(const std::string& path) {
  constexpr std::array<uint32_t, 5> kMagics{0xa1b2c3d4, 0xd4c3b2a1, 0xa1b23c4d, 0x4d3cb2a1,
                                            pcapng::kSection};
  std::ifstream file(path, std::ios::binary);
  uint32_t magic = 0;
  return file.read(reinterpret_cast<char*>(&magic), sizeof magic).gcount() != 0 &&
         std::ranges::find(kMagics, magic) == kMagics.end();
}

}  // namespace

bool CaptureWriter::is_standard_output(const std::string& path) {
  return is_same_file("-", STDOUT_FILENO, path);
}

void CaptureWriter::check_path(const std::string& path, const std::string& input) {
  if (is_standard_output(path) && isatty(STDOUT_FILENO) != 0) {
    throw std::runtime_error("the output is a terminal; name a file, or pipe it to tcpdump -r -");
  }
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path == "-" ? "/dev/stdout" : path, absent)) return;
  const bool is_input = is_same_file(input, STDIN_FILENO, path);
  if (!is_input && (path == "-" || !holds_something_else(path))) return;
  throw std::runtime_error(fmt::format("the output would replace {}, which is {}; name another",
                                       printable(path), is_input ? "the input" : "not a capture"));
}

CaptureWriter::CaptureWriter(const std::string& path, Framing framing)
    : output_(path),
      format_(pcap_open_dead_with_tstamp_precision(kLinkTypes[static_cast<size_t>(framing)],
                                                   kSnapLength, PCAP_TSTAMP_PRECISION_NANO),
              pcap_close) {
  if (format_ == nullptr) output_.fail();
  file_.reset(pcap_dump_fopen(format_.get(), output_.release()));
  if (file_ == nullptr) output_.fail();
}

void CaptureWriter::write(std::chrono::nanoseconds time, ConstBytes frame) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const auto length = static_cast<uint32_t>(frame.size());
  const pcap_pkthdr header{{seconds.count(), (time - seconds).count()}, length, length};
  pcap_dump(reinterpret_cast<uint8_t*>(file_.get()), &header, frame.data());
  if (std::ferror(pcap_dump_file(file_.get())) != 0) output_.fail();
}

void CaptureWriter::flush() {
  if (pcap_dump_flush(file_.get()) != 0) output_.fail();
}

}  // namespace warpseal::cli
