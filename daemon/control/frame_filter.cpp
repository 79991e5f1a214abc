#include "daemon/control/frame_filter.h"

#include <fmt/format.h>
#include <pcap/pcap.h>

#include "common/limits.h"

namespace warpseal::control {
namespace {

// libpcap's check passes some others, on which its interpreter then aborts.
bool is_known(unsigned code) {
  static constexpr auto kOdd = std::to_array<unsigned>(
      {BPF_RET | BPF_K, BPF_RET | BPF_A, BPF_LD | BPF_LEN, BPF_LDX | BPF_LEN,
       BPF_LDX | BPF_MSH | BPF_B, BPF_LD | BPF_IMM, BPF_LDX | BPF_IMM, BPF_LD | BPF_MEM,
       BPF_LDX | BPF_MEM, BPF_ST, BPF_STX, BPF_JMP | BPF_JA, BPF_ALU | BPF_NEG, BPF_MISC | BPF_TAX,
       BPF_MISC | BPF_TXA});
  if (std::ranges::count(kOdd, code) != 0) return true;
  if (code > UINT8_MAX) return false;
  switch (BPF_CLASS(code)) {
    case BPF_LD:
      return (BPF_MODE(code) == BPF_ABS || BPF_MODE(code) == BPF_IND) && BPF_SIZE(code) <= BPF_B;
    case BPF_JMP:
      return BPF_OP(code) >= BPF_JEQ && BPF_OP(code) <= BPF_JSET;
    case BPF_ALU:
      return BPF_OP(code) <= BPF_XOR && BPF_OP(code) != BPF_NEG;
    default:
      return false;
  }
}

}  // namespace

std::function<bool(ConstBytes frame)> read_frame_filter(const Field& program) {
  const std::vector<Field> lines = program.entries();
  if (lines.size() > limits::kFilterInstructions) {
    throw program.invalid(fmt::format("at most {} instructions", limits::kFilterInstructions));
  }
  std::vector<bpf_insn> code;
  for (const Field& line : lines) {
    const std::vector<Field> parts = line.entries();
    if (parts.size() != 4) throw line.invalid("[code, jt, jf, k]");
    const bpf_insn next{static_cast<uint16_t>(parts[0].number(0, UINT16_MAX)),
                        static_cast<uint8_t>(parts[1].number(0, UINT8_MAX)),
                        static_cast<uint8_t>(parts[2].number(0, UINT8_MAX)),
                        static_cast<uint32_t>(parts[3].number(0, UINT32_MAX))};
    if (!is_known(next.code)) throw line.invalid("an instruction of classic BPF");
    // libpcap lets this one go backwards.
    if (next.code == (BPF_JMP | BPF_JA) && next.k >= lines.size()) {
      throw line.invalid("a jump forwards, since a loop could hold up a lane");
    }
    code.push_back(next);
  }
  if (bpf_validate(code.data(), static_cast<int>(code.size())) == 0) {
    throw program.invalid("a valid program in classic BPF");
  }
  return [code = std::move(code)](ConstBytes frame) {
    const auto length = static_cast<unsigned>(frame.size());
    const bpf_program compiled{static_cast<unsigned>(code.size()),
                               const_cast<bpf_insn*>(code.data())};
    const pcap_pkthdr header{{}, length, length};
    return pcap_offline_filter(&compiled, &header, frame.data()) != 0;
  };
}

}  // namespace warpseal::control
