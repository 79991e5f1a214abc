#pragma once

#include "config/config.h"
#include "config/setting.h"

namespace warpseal::config {

// An SA, with the settings to blame if it clashes with another.
struct ReadSa {
  SaConfig value;
  Setting spi;
  Setting key;
  std::optional<Setting> auth_key;
};

ReadSa read_sa(const Setting& setting, const Suite& suite);

}  // namespace warpseal::config
