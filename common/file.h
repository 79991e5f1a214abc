#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace warpseal {

class FileDescriptor {
 public:
  // Throws std::system_error, which names the path.
  FileDescriptor(const std::filesystem::path& path, int flags, unsigned mode = 0600);
  // Takes what a call has returned, and throws `failure` with errno if that was -1.
  FileDescriptor(int descriptor, const char* failure);
  ~FileDescriptor();
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

// Throws std::system_error; with EFBIG if the file has more than `max_bytes`. A pipe is read too,
// but only if some program opens it for writing within two seconds.
std::string read_file(const std::filesystem::path& path, size_t max_bytes);

// After a crash or power loss the file has its old or its new contents, whole; after a return, the
// new. Throws std::system_error.
void replace_file(const std::filesystem::path& path, std::string_view contents);
// To a file that exists. After a return, the text is on disk. Throws std::system_error.
void append_to_file(const std::filesystem::path& path, std::string_view text);

}  // namespace warpseal
