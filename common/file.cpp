#include "common/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "common/text.h"

namespace warpseal {
namespace {

[[noreturn]] void fail(const char* action, const std::filesystem::path& path, int error = errno) {
  throw std::system_error(error, std::generic_category(),
                          std::string(action) + " " + printable(path.string()));
}

}  // namespace

FileDescriptor::FileDescriptor(const std::filesystem::path& path, int flags, unsigned mode)
    : descriptor_(open(path.c_str(), flags | O_CLOEXEC, mode)) {
  if (descriptor_ < 0) fail("cannot open", path);
}

FileDescriptor::FileDescriptor(int descriptor, const char* failure) : descriptor_(descriptor) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), failure);
}

FileDescriptor::~FileDescriptor() {
  close(descriptor_);
}

std::string read_file(const std::filesystem::path& path, size_t max_bytes) {
  const FileDescriptor file(path, O_RDONLY);
  const size_t step = std::min<size_t>(max_bytes + 1, 65536);
  std::string contents;
  for (size_t size = 0;;) {
    contents.resize(size + step);
    const ssize_t got = read(file.get(), &contents[size], step);
    if (got < 0 && errno != EINTR) fail("cannot read", path);
    size += std::max<ssize_t>(got, 0);
    if (size > max_bytes) fail("cannot read", path, EFBIG);
    if (got == 0) {
      contents.resize(size);
      return contents;
    }
  }
}

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  const std::filesystem::path draft = path.string() + ".new";
  const FileDescriptor file(draft, O_WRONLY | O_CREAT | O_TRUNC);
  while (!contents.empty()) {
    const ssize_t written = write(file.get(), contents.data(), contents.size());
    if (written < 0 && errno != EINTR) fail("cannot write", draft);
    contents.remove_prefix(std::max<ssize_t>(written, 0));
  }
  if (fsync(file.get()) != 0) fail("cannot write", draft);
  if (rename(draft.c_str(), path.c_str()) != 0) fail("cannot replace", path);
  const FileDescriptor folder(std::filesystem::absolute(path).parent_path(), O_RDONLY);
  if (fsync(folder.get()) != 0) fail("cannot replace", path);
}

}  // namespace warpseal
