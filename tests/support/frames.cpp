#include "tests/support/frames.h"

#include <arpa/inet.h>

#include <stdexcept>

namespace warpseal::test {
namespace {

Data with_checksum(Data data, size_t at, size_t covered) {
  store_be16(&data[at], 0);
  store_be16(&data[at], internet_checksum(ConstBytes(data).first(covered)));
  return data;
}

Data with_header_checksum(const Data& packet) {
  return with_checksum(packet, 10, size_t{4} * (packet[0] & 15));
}

}  // namespace

Data address(std::string_view dotted) {
  Data bytes(4);
  if (inet_pton(AF_INET, std::string(dotted).c_str(), bytes.data()) != 1) {
    throw std::invalid_argument("not an address");
  }
  return bytes;
}

Data be16(size_t value) {
  return {static_cast<uint8_t>(value >> 8), static_cast<uint8_t>(value)};
}

uint16_t internet_checksum(ConstBytes data) {
  uint32_t sum = 0;
  for (size_t i = 0; i < data.size(); ++i) {
    sum += i % 2 == 0 ? data[i] << 8 : data[i];
    if (sum > 0xffff) sum -= 0xffff;
  }
  return static_cast<uint16_t>(~sum);
}

Data Ip::around(const Data& payload) const {
  const size_t header = 20 + options.size();
  return with_header_checksum(Data{static_cast<uint8_t>(0x40 + header / 4), tos} +
                              be16(header + payload.size()) + be16(id) + be16(fragment) +
                              Data{ttl, protocol, 0, 0} + address(source) + address(destination) +
                              options + payload);
}

Data Ip::sized(size_t size, uint64_t number) const {
  return around(noise(size - 20 - options.size(), number));
}

Data forwarded(Data packet) {
  --packet[8];
  return with_header_checksum(packet);
}

Data echo(uint8_t type, const Data& payload) {
  return with_checksum(Data{type, 0, 0, 0, 0x12, 0x34, 0, 1} + payload, 2, 8 + payload.size());
}

Data frame(const Mac& to, const Mac& from, uint16_t type, const Data& payload) {
  return part(to, 0) + part(from, 0) + be16(type) + payload;
}

Data arp(uint16_t operation, const Mac& sender_mac, std::string_view sender, const Mac& target_mac,
         std::string_view target) {
  return hex("000108000604") + be16(operation) + part(sender_mac, 0) + address(sender) +
         part(target_mac, 0) + address(target);
}

}  // namespace warpseal::test
