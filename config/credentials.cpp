#include "config/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <system_error>

#include "common/hex.h"
#include "config/encoding.h"

namespace warpseal::config {
namespace {

constexpr size_t kMinPskBytes = 16;

template <class T, auto kFree>
using OpensslPointer = std::unique_ptr<T, decltype([](T* object) { kFree(object); })>;
using Bio = OpensslPointer<BIO, BIO_free>;
using X509Pointer = OpensslPointer<X509, X509_free>;

SecretText read_credential(const Setting& file, size_t max_bytes, bool is_secret) {
  std::string saved;
  try {
    saved = file.file_contents(max_bytes);
  } catch (const std::system_error& error) {
    throw file.finding(
        fmt::format("cannot read {}: {}", in_quotes(file.text()), error.code().message()),
        fmt::format("name a readable file of at most {} bytes; a relative path starts from this "
                    "file's folder",
                    max_bytes));
  }
  if (is_secret && is_world_readable(file.file_path())) {
    file.findings().warn(file.finding("every user can read this file", "chmod o-r it"));
  }
  // DER begins with a sequence and a long length, which no text does.
  const bool is_der = saved.size() > 1 && saved[0] == '0' && (saved[1] & 0xfc) == 0x80;
  std::string text = is_der ? saved : decode_text(saved).value_or(saved);
  SecretText contents(text.begin(), text.end());
  for (std::string* copy : {&saved, &text}) explicit_bzero(copy->data(), copy->size());
  return contents;
}

Bio open_bio(const SecretText& contents) {
  return Bio(BIO_new_mem_buf(contents.data(), static_cast<int>(contents.size())));
}

template <class Vector, class T>
Vector to_der(const T* object, int (*encode)(const T*, unsigned char**)) {
  Vector der(std::max(encode(object, nullptr), 0));
  unsigned char* end = der.data();
  encode(object, &end);
  return der;
}

// Instead of asking on the terminal.
int refuse_password(char* /*room*/, int /*size*/, int /*is_writing*/, void* /*data*/) {
  return -1;
}

}  // namespace

SecretBytes read_psk(const Setting& file) {
  const SecretText contents = read_credential(file, limits::kKeyFileBytes, true);
  const std::string_view text = trimmed(contents);
  const std::string remedy = "write one line into it, for example by: openssl rand -base64 32";
  if (text.empty()) throw file.finding("the file is empty", remedy);
  if (text.find_first_of({"\n\0", 2}) != std::string_view::npos) {
    throw file.finding("the file is not one line of text", remedy);
  }
  const auto psk = text.starts_with("0x") ? from_hex<SecretBytes>(text.substr(2))
                                          : SecretBytes(text.begin(), text.end());
  if (!psk || psk->empty()) {
    throw file.finding("the key begins with 0x, but pairs of hex digits do not follow", remedy);
  }
  if (psk->size() < kMinPskBytes) {
    file.findings().warn(file.finding("the key is short enough to be guessed", remedy));
  }
  return *psk;
}

std::vector<Certificate> read_certificates(const Setting& file) {
  const SecretText contents = read_credential(file, limits::kCertificateFileBytes, false);
  std::vector<X509Pointer> found;
  const Bio pem = open_bio(contents);
  while (X509* next = PEM_read_bio_X509(pem.get(), nullptr, refuse_password, nullptr)) {
    found.emplace_back(next);
  }
  const bool is_whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  if (found.empty()) found.emplace_back(d2i_X509_bio(open_bio(contents).get(), nullptr));
  ERR_clear_error();
  if (!is_whole || found.front() == nullptr) {
    throw file.finding("the file holds no certificate, or a damaged one",
                       "name a file of X.509 certificates in PEM or DER");
  }
  std::vector<Certificate> certificates;
  for (const X509Pointer& one : found) {
    if (X509_cmp_current_time(X509_get0_notAfter(one.get())) < 0) {
      file.findings().warn(file.finding("a certificate in this file has expired", "renew it"));
    }
    certificates.push_back(to_der<Certificate>(one.get(), i2d_X509));
  }
  return certificates;
}

SecretBytes read_private_key(const Setting& file, const Certificate& certificate) {
  const SecretText contents = read_credential(file, limits::kCertificateFileBytes, true);
  OpensslPointer<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(open_bio(contents).get(), nullptr, refuse_password, nullptr));
  if (key == nullptr) key.reset(d2i_PrivateKey_bio(open_bio(contents).get(), nullptr));
  const unsigned char* start = certificate.data();
  const X509Pointer own(d2i_X509(nullptr, &start, static_cast<long>(certificate.size())));
  const bool fits = key != nullptr && X509_check_private_key(own.get(), key.get()) == 1;
  ERR_clear_error();
  if (key == nullptr) {
    throw file.finding("the file holds no private key, or one with a password",
                       "name a key in PEM or DER; to remove a password: openssl pkey -in FILE");
  }
  if (!fits) {
    throw file.finding("this is not the key of the certificate",
                       "name the key that the certificate was issued for");
  }
  const OpensslPointer<PKCS8_PRIV_KEY_INFO, PKCS8_PRIV_KEY_INFO_free> info(
      EVP_PKEY2PKCS8(key.get()));
  return to_der<SecretBytes>(info.get(), i2d_PKCS8_PRIV_KEY_INFO);
}

}  // namespace warpseal::config
