#include "agent/sources/kernel/privileges.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace oomcast {
namespace {

// The kernel gives the initial namespaces fixed inode numbers.
constexpr ino_t kHostPidNamespace = 0xEFFFFFFC;
constexpr ino_t kHostUserNamespace = 0xEFFFFFFD;

bool in_other_namespace(const char* link, ino_t host) {
  struct stat node {};
  return stat(link, &node) == 0 && node.st_ino != host;
}

bool has_capability(unsigned capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets.at(capability / 32).effective & 1U << capability % 32) != 0;
}

}  // namespace

Result<> check_privileges() {
  if (!has_capability(CAP_SYS_ADMIN) && !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON))) {
    return fail("missing privileges: the eBPF probes need CAP_BPF and CAP_PERFMON",
                "run as root, or grant those with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
  }
  if (in_other_namespace("/proc/self/ns/user", kHostUserNamespace)) {
    return fail("missing privileges: capabilities in a user namespace do not allow eBPF probes",
                "run as the host's root, not in a rootless container");
  }
  return {};
}

Result<> check_pid_namespace() {
  if (in_other_namespace("/proc/self/ns/pid", kHostPidNamespace)) {
    return fail("not in the host's PID namespace, so the node's jobs are out of sight",
                "set hostPID: true in Kubernetes, or --pid=host in Docker");
  }
  return {};
}

}  // namespace oomcast
