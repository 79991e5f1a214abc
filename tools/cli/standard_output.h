#pragma once

#include <cerrno>
#include <cstdio>
#include <stdexcept>
#include <system_error>

namespace warpseal::cli {

// Throws if anything that was printed so far has not been written.
inline void flush_standard_output() {
  constexpr const char* kFailure = "cannot write standard output";
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), kFailure);
  if (std::ferror(stdout) != 0) throw std::runtime_error(kFailure);
}

}  // namespace warpseal::cli
