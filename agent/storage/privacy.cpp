#include "agent/storage/privacy.h"

#include <sys/stat.h>

#include <cerrno>

#include "agent/base/log.h"

namespace oomcast {
namespace {

mode_t current_umask() {
  const mode_t mask = umask(S_IRWXG | S_IRWXO);
  umask(mask);
  return mask;
}

}  // namespace

void make_new_files_private() {
  if (const mode_t mask = current_umask(); (mask & S_IRWXO) != S_IRWXO)
    umask(mask | S_IRWXG | S_IRWXO);
}

void make_private(const std::filesystem::path& path) {
  struct stat node {};
  if (stat(path.c_str(), &node) != 0 || (node.st_mode & S_IRWXO) == 0) return;
  if (chmod(path.c_str(), node.st_mode & ALLPERMS & ~current_umask()) != 0) {
    log::warning(fail_errno("other users can read " + path.string() + ", and chmod fails", errno,
                            "run chmod o= on it")
                     .value()
                     .line());
  }
}

}  // namespace oomcast
