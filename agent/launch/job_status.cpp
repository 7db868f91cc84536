#include "agent/launch/job_status.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "agent/base/units.h"
#include "exporters/json/json.h"

namespace oomcast {
namespace {

constexpr std::chrono::seconds kLongestStall(30);

double earliest_kill(const DomainState& domain) {
  if (domain.thrashing) return 0;
  return domain.forecast.kill ? domain.forecast.kill->earliest
                              : std::numeric_limits<double>::infinity();
}

bool is_beside_job(const DomainState& domain) {
  return domain.is_in_trouble() && domain.at_risk.empty();
}

// An idle /dev/shm is often the smallest domain, but it is not what a job wants to log.
auto urgency(const DomainState& domain) {
  const bool beside = is_beside_job(domain);
  return std::tuple(beside || !domain.forecast.alarm, beside ? INFINITY : earliest_kill(domain),
                    !domain.sample.is().memory, beside, domain.sample.headroom());
}

std::optional<int64_t> room_in(const NodeState& state) {
  std::optional<int64_t> room;
  for (const DomainState& domain : state.domains) {
    const DomainSample& sample = domain.sample;
    if (sample.is().memory && !sample.advisory)
      room = std::min(room.value_or(sample.headroom()), sample.headroom());
  }
  return room;
}

}  // namespace

Fd open_status_file() {
  Fd file(memfd_create("oomcast-status", MFD_CLOEXEC));
  std::ignore = ftruncate(file.get(), kStatusBytes);
  return file;
}

// A save is asked for when the alarm is raised, which can be hours ahead, and again near the kill.
bool JobStatusWriter::write(const NodeState& state) {
  if (state.domains.empty()) return false;
  const DomainState& nearest = *std::ranges::min_element(state.domains, {}, urgency);
  const DomainState domain = is_beside_job(nearest) ? DomainState{nearest.sample} : nearest;
  const int stage = earliest_kill(domain) <= to_seconds(save_before_.count()) ? 2 : 1;
  const bool asks = domain.forecast.alarm && stage > stage_;
  if (asks) ++save_requests_;
  stage_ = domain.forecast.alarm ? std::max(stage_, stage) : 0;
  const auto expires = state.time_ns + (3 * interval_ + kLongestStall).count();
  std::string text = job_status_json({domain, save_requests_, room_in(state), to_seconds(expires)});
  text.resize(kStatusBytes, ' ');
  std::ignore = pwrite(fd_, text.data(), text.size(), 0);
  return asks;
}

}  // namespace oomcast
