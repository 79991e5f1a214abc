// SPDX-License-Identifier: GPL-2.0-or-later
// A charon plugin that makes warpseald strongSwan's data plane.
#include <daemon.h>
#include <dlfcn.h>
#include <linux/capability.h>
#include <unistd.h>

#include "backend.h"

static char* get_name(plugin_t* plugin) {
  return "warpseal";
}

// Otherwise SAs would go to Linux, which never sees the tunnels' packets.
static bool register_backend(plugin_t* plugin, plugin_feature_t* feature, bool loading,
                             void* data) {
  const bool done = kernel_ipsec_register(plugin, feature, loading, data);
  if (loading && !done) {
    DBG0(DBG_KNL, "warpseal must load before kernel-netlink; set its load to 2 in strongswan.conf");
  }
  return done;
}

static int get_features(plugin_t* plugin, plugin_feature_t* features[]) {
  static plugin_feature_t provided[] = {
      PLUGIN_CALLBACK(register_backend, backend_create),
      PLUGIN_PROVIDE(CUSTOM, "kernel-ipsec"),
  };
  *features = provided;
  return countof(provided);
}

static void destroy(plugin_t* plugin) {}

// From 6.0.3 on, charon loads only plugins that name its version.
__attribute__((visibility("default"))) const char* warpseal_plugin_version = VERSION;

// Mediation moves the members of charon's structures.
static bool fits_this_charon(void) {
#ifdef ME
  return dlsym(RTLD_DEFAULT, "mediation_manager_create") != NULL;
#else
  return dlsym(RTLD_DEFAULT, "mediation_manager_create") == NULL;
#endif
}

__attribute__((visibility("default"))) plugin_t* warpseal_plugin_create(void) {
  if (!fits_this_charon()) {
    DBG0(DBG_KNL, "the warpseal plugin was built for a strongSwan with other options; rebuild it");
    return NULL;
  }
  static plugin_t plugin = {.get_name = get_name, .get_features = get_features, .destroy = destroy};
  // The socket is its owner's alone, and the service has a user of its own.
  if (geteuid() == 0 && !lib->caps->keep(lib->caps, CAP_DAC_OVERRIDE)) {
    DBG1(DBG_KNL, "without CAP_DAC_OVERRIDE, warpseald has to run as root too");
  }
  return &plugin;
}
