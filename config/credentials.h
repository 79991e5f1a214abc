// The files with which an IKE tunnel's ends prove who they are.
#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

// Text, or hex after 0x.
SecretBytes read_psk(const Setting& file);
// Each in DER, from a file of one or more in PEM, or of one in DER. It warns of expired ones.
std::vector<Certificate> read_certificates(const Setting& file);
// As PKCS #8 in DER. It must be that certificate's.
SecretBytes read_private_key(const Setting& file, const Certificate& certificate);

}  // namespace warpseal::config
