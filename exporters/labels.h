// Names that the exporters share.
#pragma once

#include <sys/sysmacros.h>

#include <string>

#include "agent/model/snapshot.h"

namespace oomcast {

// Tells one /dev/shm from another: its device as /proc/PID/mountinfo shows it. Else empty.
inline std::string device_name(const DomainSample& domain) {
  if (domain.kind != DomainKind::shm) return {};
  return std::to_string(major(domain.id)) + ":" + std::to_string(minor(domain.id));
}

}  // namespace oomcast
