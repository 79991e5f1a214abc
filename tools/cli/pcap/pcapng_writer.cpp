#include "tools/cli/pcap/pcapng_writer.h"

#include "tools/cli/pcap/pcapng.h"

namespace warpseal::cli {
namespace {

template <class... Numbers>
std::string packed(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

std::string padded(std::string_view bytes) {
  return std::string(bytes).append(-bytes.size() % 4, '\0');
}

std::string option(uint16_t code, std::string_view value) {
  return packed(code, static_cast<uint16_t>(value.size())) + padded(value);
}

}  // namespace

PcapngWriter::PcapngWriter(const std::string& path, const std::vector<std::string>& interfaces)
    : file_(path) {
  constexpr uint16_t kEthernet = 1;
  constexpr uint32_t kLongestFrame = 262144;
  write_block(pcapng::kSection,
              packed(pcapng::kByteOrderMark, uint16_t{1}, uint16_t{0}, int64_t{-1}));
  for (const std::string_view name : interfaces) {
    write_block(pcapng::kInterface, packed(kEthernet, uint16_t{0}, kLongestFrame) +
                                        option(pcapng::kName, name) +
                                        option(pcapng::kResolution, packed(uint8_t{9})));
  }
  flush();
}

void PcapngWriter::write(const Frame& frame) {
  const uint32_t direction = frame.was_sent ? 2 : 1;
  const std::string_view data(reinterpret_cast<const char*>(frame.kept.data()), frame.kept.size());
  write_block(pcapng::kPacket,
              packed(frame.interface, static_cast<uint32_t>(frame.nanoseconds >> 32),
                     static_cast<uint32_t>(frame.nanoseconds), static_cast<uint32_t>(data.size()),
                     frame.length) +
                  padded(data) + option(pcapng::kFlags, packed(direction)));
}

void PcapngWriter::write_block(uint32_t type, std::string_view body) {
  const std::string end_of_options = option(pcapng::kEndOfOptions, "");
  const auto length = static_cast<uint32_t>(12 + body.size() + end_of_options.size());
  const std::string block = packed(type, length).append(body) + end_of_options + packed(length);
  if (std::fwrite(block.data(), block.size(), 1, file_.stream()) != 1) file_.fail();
}

void PcapngWriter::flush() {
  if (std::fflush(file_.stream()) != 0) file_.fail();
}

}  // namespace warpseal::cli
