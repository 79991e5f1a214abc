// libpcap refuses a pcapng file whose interfaces differ in their link
// type or snap length, as those of a capture on several at once often do.
#include <stdexcept>
#include <vector>

#include "tools/cli/pcap/frame_source.h"
#include "tools/cli/pcap/pcapng.h"

namespace warpseal::cli {
namespace {

constexpr size_t kMaxBlockBytes = size_t{16} << 20;
constexpr size_t kMaxInterfaces = 65536;
constexpr size_t kBodyAt = 8;  // after the type and the length

void require(bool holds, const char* problem) {
  if (!holds) throw std::runtime_error(problem);
}

class PcapngSource final : public FrameSource {
 public:
  explicit PcapngSource(FILE* file) : file_(file, std::fclose) {
    require(read_block() && number(0, 4) == pcapng::kSection, "unknown file format");
  }

  std::optional<Frame> next() override {
    while (read_block()) {
      switch (number(0, 4)) {
        case pcapng::kSection:
          interfaces_.clear();
          break;
        case pcapng::kInterface:
          add_interface();
          break;
        case pcapng::kOldPacket:
          return packet(number(kBodyAt, 2));
        case pcapng::kPacket:
          return packet(number(kBodyAt, 4));
        case pcapng::kSimplePacket:
          return simple_packet();
        default:
          break;
      }
    }
    return std::nullopt;
  }

  std::optional<Framing> framing() const override { return first_framing_; }

 private:
  struct Interface {
    std::optional<Framing> framing;
    size_t snap_length;
    uint64_t ticks_per_second = 1'000'000;
    uint64_t seconds_added = 0;
    size_t fcs_bytes = 0;
  };

  // It leaves out the copy of the length that ends a block.
  bool read_block() {
    constexpr size_t kMinBytes = 12;
    block_.resize(kMinBytes);
    const size_t got = std::fread(block_.data(), 1, kMinBytes, file_.get());
    if (got == 0 && std::feof(file_.get()) != 0) return false;
    require(got == kMinBytes, "the file is truncated");
    if (number(0, 4) == pcapng::kSection) {
      is_big_endian_ = load_be32(&block_[kBodyAt]) == pcapng::kByteOrderMark;
      require(number(kBodyAt, 4) == pcapng::kByteOrderMark, "unknown file format");
    }
    const size_t length = number(4, 4);
    require(length >= kMinBytes && length <= kMaxBlockBytes && length % 4 == 0,
            "a block's length is wrong");
    block_.resize(length);
    const size_t rest = length - kMinBytes;
    require(std::fread(block_.data() + kMinBytes, 1, rest, file_.get()) == rest,
            "the file is truncated");
    require(number(length - 4, 4) == length, "a block's length is wrong");
    block_.resize(length - 4);
    return true;
  }

  ConstBytes field(size_t at, size_t size) const {
    require(at + size <= block_.size(), "a block is shorter than its contents");
    return ConstBytes(block_).subspan(at, size);
  }

  uint64_t number(size_t at, size_t size) const {
    const ConstBytes bytes = field(at, size);
    uint64_t value = 0;
    for (size_t i = 0; i < size; ++i) value = value << 8 | bytes[is_big_endian_ ? i : size - 1 - i];
    return value;
  }

  void add_interface() {
    require(interfaces_.size() < kMaxInterfaces, "it has too many interfaces");
    Interface interface {
      framing_of(number(kBodyAt, 2)), number(kBodyAt + 4, 4)
    };
    for (size_t at = kBodyAt + 8; at < block_.size() && number(at, 2) != pcapng::kEndOfOptions;
         at += 4 + round_up(number(at + 2, 2), 4)) {
      const uint64_t option = number(at, 2);
      if (option == pcapng::kResolution) interface.ticks_per_second = ticks_at(number(at + 4, 1));
      if (option == pcapng::kOffset) interface.seconds_added = number(at + 4, 8);
      // Writers disagree on whether it counts bits or bytes.
      if (option == pcapng::kFcsLength) interface.fcs_bytes = number(at + 4, 1) == 0 ? 0 : 4;
    }
    if (!first_framing_) first_framing_ = interface.framing;
    interfaces_.push_back(interface);
  }

  static uint64_t ticks_at(uint8_t resolution) {
    const uint64_t base = resolution >= 0x80 ? 2 : 10;
    uint64_t ticks = 1;
    for (int i = 0; i < (resolution & 0x7f); ++i) {
      require(!__builtin_mul_overflow(ticks, base, &ticks), "a time stamp resolution is wrong");
    }
    return ticks;
  }

  const Interface& interface_at(size_t index) const {
    require(index < interfaces_.size(), "a packet is from an interface that it does not declare");
    return interfaces_[index];
  }

  Frame packet(size_t index) const {
    const Interface& from = interface_at(index);
    const uint64_t ticks = number(kBodyAt + 4, 4) << 32 | number(kBodyAt + 8, 4);
    const auto seconds = static_cast<uint32_t>(ticks / from.ticks_per_second + from.seconds_added);
    const auto part = static_cast<unsigned __int128>(ticks % from.ticks_per_second);
    const std::chrono::nanoseconds rest(
        static_cast<int64_t>(part * 1'000'000'000 / from.ticks_per_second));
    return Frame::captured(std::chrono::seconds(seconds) + rest, from.framing,
                           field(kBodyAt + 20, number(kBodyAt + 12, 4)), number(kBodyAt + 16, 4),
                           from.fcs_bytes);
  }

  Frame simple_packet() const {
    const Interface& from = interface_at(0);
    const size_t length = number(kBodyAt, 4);
    const size_t kept = from.snap_length == 0 ? length : std::min(length, from.snap_length);
    return Frame::captured({}, from.framing, field(kBodyAt + 4, kept), length, from.fcs_bytes);
  }

  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  std::vector<uint8_t> block_;
  bool is_big_endian_ = false;
  std::vector<Interface> interfaces_;
  std::optional<Framing> first_framing_;
};

}  // namespace

std::unique_ptr<FrameSource> open_pcapng(FILE* file) {
  return std::make_unique<PcapngSource>(file);
}

}  // namespace warpseal::cli
