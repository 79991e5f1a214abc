// SPDX-License-Identifier: GPL-2.0-or-later
#include "proposals.h"

#include "convert.h"
#include "versions.h"

#define HYBRID "x25519-ke1_mlkem768"
#define CLASSIC "x25519-ecp256-ecp384-modp3072-modp2048"
#define EITHER_ESN "esn-noesn"

static bool has_ml_kem(void) {
  bool has = FALSE;
#if HAS_ML_KEM
  key_exchange_method_t method = KE_NONE;
  const char* plugin = NULL;
  enumerator_t* methods = lib->crypto->create_ke_enumerator(lib->crypto);
  while (methods->enumerate(methods, &method, &plugin)) has |= method == ML_KEM_768;
  methods->destroy(methods);
#endif
  return has;
}

// The key exchange counts for more than the cipher. One proposal cannot mix AEAD with other
// ciphers.
static json_t* combine(const char* const* ciphers, const char* const* endings) {
  json_t* proposals = json_array();
  for (const char* const* ending = endings + (has_ml_kem() ? 0 : 1); *ending != NULL; ++ending) {
    for (const char* const* cipher = ciphers; *cipher != NULL; ++cipher) {
      json_array_append_new(proposals, json_sprintf("%s-%s", *cipher, *ending));
    }
  }
  return proposals;
}

json_t* proposals_for_ike(json_t* settings) {
  json_t* own = json_object_get(settings, "proposals");
  if (json_array_size(own) != 0) return json_incref(own);
  return combine((const char*[]){"aes256gcm16-aes128gcm16-prfsha384-prfsha256",
                                 "aes256-aes128-sha384-sha256", NULL},
                 (const char*[]){HYBRID, CLASSIC, NULL});
}

json_t* proposals_for_esp(json_t* settings) {
  json_t* own = json_object_get(settings, "esp_proposals");
  if (json_array_size(own) == 0) {
    const char* suite = text_in(settings, "suite");
    return combine(
        suite != NULL ? (const char*[]){suite, NULL}
                      : (const char*[]){"aes256gcm16-aes128gcm16-chacha20poly1305",
                                        "aes256-aes128-sha256", NULL},
        (const char*[]){HYBRID "-" EITHER_ESN, CLASSIC "-" EITHER_ESN, EITHER_ESN, NULL});
  }
  json_t* proposals = json_array();
  for (size_t i = 0; i < json_array_size(own); ++i) {
    const char* text = json_string_value(json_array_get(own, i));
    json_array_append_new(proposals,
                          json_sprintf(strstr(text, "esn") ? "%s" : "%s-" EITHER_ESN, text));
  }
  return proposals;
}

bool describe_key_exchanges(proposal_t* proposal, char* text, size_t size) {
  // RFC 9370 adds the types 6 to 12. IANA has given ML-KEM the methods 35 to 37.
  static const int types[] = {KEY_EXCHANGE_METHOD, 6, 7, 8, 9, 10, 11, 12};
  bool has_kem = FALSE;
  for (size_t i = 0; proposal != NULL && i < countof(types); ++i) {
    uint16_t method = 0;
    if (!proposal->get_algorithm(proposal, types[i], &method, NULL) || method == 0) continue;
    const size_t used = strlen(text);
    (void)snprintf(text + used, size - used, "%s%N", used == 0 ? "" : "+",
                   key_exchange_method_names, method);
    has_kem |= method >= 35 && method <= 37;
  }
  return has_kem;
}
