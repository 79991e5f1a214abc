#pragma once

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <climits>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

namespace warpseal::cli {

// An account of this machine.
struct User {
  static std::optional<User> find(const std::string& name) {
    passwd entry{};
    passwd* found = nullptr;
    std::vector<char> strings(1 << 16);
    getpwnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found);
    if (found == nullptr) return std::nullopt;
    int count = NGROUPS_MAX;
    std::vector<gid_t> groups(count);
    getgrouplist(name.c_str(), entry.pw_gid, groups.data(), &count);
    groups.resize(count);
    return User{entry.pw_uid, entry.pw_gid, std::move(groups)};
  }

  static User effective() {
    std::vector<gid_t> groups(NGROUPS_MAX);
    groups.resize(std::max(getgroups(NGROUPS_MAX, groups.data()), 0));
    return {geteuid(), getegid(), std::move(groups)};
  }

  // Calls `task` with this user's access to files, so that Linux itself judges modes, ACLs and
  // folders. Says whether it could, which takes root or being that user.
  template <class Task>
  bool run(const Task& task) const {
    const User own = effective();
    if (own.id == id) {
      task();
      return true;
    }
    if (setgroups(groups.size(), groups.data()) != 0) return false;
    const bool has_switched = setegid(group) == 0 && seteuid(id) == 0;
    if (has_switched) task();
    if (seteuid(own.id) != 0 || setegid(own.group) != 0 ||
        setgroups(own.groups.size(), own.groups.data()) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot switch back to its own user");
    }
    return has_switched;
  }

  uid_t id;
  gid_t group;
  std::vector<gid_t> groups;
};

}  // namespace warpseal::cli
