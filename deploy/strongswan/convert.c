// SPDX-License-Identifier: GPL-2.0-or-later
#include "convert.h"

#include <arpa/inet.h>

typedef char address_text_t[INET6_ADDRSTRLEN];

static const char* as_text(chunk_t address, address_text_t text) {
  return inet_ntop(address.len == 4 ? AF_INET : AF_INET6, address.ptr, text, INET6_ADDRSTRLEN);
}

json_t* address_as_json(host_t* host) {
  address_text_t text;
  return json_string(as_text(host->get_address(host), text));
}

json_t* selector_as_json(traffic_selector_t* selector) {
  address_text_t first;
  address_text_t last;
  return json_pack("{s:s++, s:i, s:[ii]}", "addresses",
                   as_text(selector->get_from_address(selector), first), "-",
                   as_text(selector->get_to_address(selector), last), "protocol",
                   selector->get_protocol(selector), "ports", selector->get_from_port(selector),
                   selector->get_to_port(selector));
}

json_t* selectors_as_json(linked_list_t* selectors) {
  json_t* list = json_array();
  traffic_selector_t* selector = NULL;
  enumerator_t* each = selectors->create_enumerator(selectors);
  while (each->enumerate(each, &selector)) json_array_append_new(list, selector_as_json(selector));
  each->destroy(each);
  return list;
}

json_t* key_as_json(chunk_t key) {
  chunk_t digits = chunk_to_hex(key, NULL, FALSE);
  json_t* text = json_stringn((char*)digits.ptr, digits.len);
  chunk_clear(&digits);
  return text;
}

static void set_unless_zero(json_t* object, const char* name, uint64_t amount, uint64_t most) {
  if (amount != 0) json_object_set_new(object, name, json_integer((json_int_t)min(amount, most)));
}

json_t* limit_as_json(const lifetime_cfg_t* lifetime, bool hard) {
  json_t* limit = json_object();
  set_unless_zero(limit, "seconds", hard ? lifetime->time.life : lifetime->time.rekey, UINT32_MAX);
  set_unless_zero(limit, "bytes", hard ? lifetime->bytes.life : lifetime->bytes.rekey, INT64_MAX);
  set_unless_zero(limit, "packets", hard ? lifetime->packets.life : lifetime->packets.rekey,
                  INT64_MAX);
  return limit;
}

json_t* ends_as_json(host_t* local, host_t* remote, bool in_udp) {
  json_t* udp = in_udp ? json_pack("{s:i, s:i}", "local_port", local->get_port(local),
                                   "remote_port", remote->get_port(remote))
                       : json_null();
  return json_pack("{s:o, s:o, s:o}", "local", address_as_json(local), "remote",
                   address_as_json(remote), "udp", udp);
}

host_t* host_in(json_t* object, const char* name, uint16_t port) {
  const char* text = text_in(object, name);
  return text != NULL ? host_create_from_string((char*)text, port) : NULL;
}

json_int_t number_in(json_t* object, const char* name) {
  return json_integer_value(json_object_get(object, name));
}

bool flag_in(json_t* object, const char* name) {
  return json_is_true(json_object_get(object, name));
}

const char* text_in(json_t* object, const char* name) {
  return json_string_value(json_object_get(object, name));
}

chunk_t key_from_json(json_t* digits) {
  return chunk_from_hex(
      chunk_create((u_char*)json_string_value(digits), json_string_length(digits)), NULL);
}

char* printable(const char* text) {
  char* shown = calloc(strlen(text) + 1, sizeof "\\x00" - 1);
  for (char* end = shown; *text != '\0'; ++text) {
    const uint8_t byte = *text;
    end += sprintf(end, byte < 0x20 || byte == 0x7f ? "\\x%02x" : "%c", byte);
  }
  return shown;
}
