#include "agent/launch/rank_exits.h"

#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "agent/launch/messages.h"

namespace oomcast {
namespace {

// The first version of struct pidfd_info, which older headers lack.
struct PidfdInfo {
  uint64_t mask = 0;
  uint64_t cgroup = 0;
  std::array<uint32_t, 11> ids{};
  int32_t wait_status = 0;
};
constexpr unsigned long kGetPidfdInfo = _IOWR(0xFF, 11, PidfdInfo);
constexpr uint64_t kHasExited = 1U << 3;

}  // namespace

void RankExits::follow(const std::vector<ProcessState>& processes) {
  for (const ProcessState& process : processes) {
    const ProcessKey& key = process.sample.key;
    if (process.identity.role != Role::trainer || ranks_.contains(key)) continue;
    std::erase_if(ranks_, [](const auto& rank) { return has_message(rank.second, 0); });
    ranks_.emplace(key, open_process(key.pid));
  }
}

bool RankExits::any_exited_with(int status) const {
  return std::ranges::any_of(ranks_, [&](const auto& rank) {
    PidfdInfo info{.mask = kHasExited};
    return ioctl(rank.second.get(), kGetPidfdInfo, &info) == 0 && (info.mask & kHasExited) != 0 &&
           info.wait_status == W_EXITCODE(status, 0);
  });
}

}  // namespace oomcast
