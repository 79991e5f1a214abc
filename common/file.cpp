#include "common/file.h"

#include <fcntl.h>
#include <poll.h>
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

void write_and_sync(const std::filesystem::path& path, int flags, std::string_view text) {
  const FileDescriptor file(path, O_WRONLY | flags);
  while (!text.empty()) {
    const ssize_t written = write(file.get(), text.data(), text.size());
    if (written < 0 && errno != EINTR) fail("cannot write", path);
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
  if (fsync(file.get()) != 0) fail("cannot write", path);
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
  constexpr int kWaitForWriterMs = 2000;
  const FileDescriptor file(path, O_RDONLY | O_NONBLOCK);
  const size_t step = std::min<size_t>(max_bytes + 1, 65536);
  std::string contents;
  for (size_t size = 0;;) {
    contents.resize(size + step);
    pollfd input{file.get(), POLLIN, 0};
    const bool is_silent = poll(&input, 1, kWaitForWriterMs) == 0;
    const ssize_t got = read(file.get(), &contents[size], step);
    if (got == 0 && size == 0 && is_silent) fail("no program writes to the pipe", path, ETIMEDOUT);
    if (got < 0 && errno != EINTR && errno != EAGAIN) fail("cannot read", path);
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
  write_and_sync(draft, O_CREAT | O_TRUNC, contents);
  if (rename(draft.c_str(), path.c_str()) != 0) fail("cannot replace", path);
  const FileDescriptor folder(std::filesystem::absolute(path).parent_path(), O_RDONLY);
  if (fsync(folder.get()) != 0) fail("cannot replace", path);
}

void append_to_file(const std::filesystem::path& path, std::string_view text) {
  write_and_sync(path, O_APPEND, text);
}

}  // namespace warpseal
