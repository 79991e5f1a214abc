#pragma once

#include <intel-ipsec-mb.h>

#include <memory>

#include "cipher/bulk/bulk.h"
#include "pipeline/engine/engine.h"

namespace warpseal::cpu {

// One of intel-ipsec-mb's managers, which holds jobs in progress: one thread may submit to it.
class Library {
 public:
  // On the portable path it keeps to SSE, so that tests reach that code too.
  explicit Library(bulk::Path path) {
    if (!manager_) throw std::bad_alloc();
    init_mb_mgr_auto(get(), &architecture_);
    if (architecture_ < IMB_ARCH_SSE) throw EngineUnavailable("this processor has no AES-NI");
    if (path != bulk::best_path() && path == bulk::Path::kPortable) {
      init_mb_mgr_sse(get());
      architecture_ = IMB_ARCH_SSE;
    }
  }

  IMB_MGR* get() const { return manager_.get(); }
  const char* instructions() const {
    return architecture_ == IMB_ARCH_AVX512 ? "AVX-512"
           : architecture_ == IMB_ARCH_AVX2 ? "AVX2"
                                            : "AES-NI";
  }

 private:
  std::unique_ptr<IMB_MGR, decltype(&free_mb_mgr)> manager_{alloc_mb_mgr(0), free_mb_mgr};
  IMB_ARCH architecture_ = IMB_ARCH_NONE;
};

}  // namespace warpseal::cpu
