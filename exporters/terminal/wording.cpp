#include "exporters/terminal/wording.h"

#include <fmt/core.h>

#include <cmath>
#include <tuple>

#include "agent/base/units.h"

namespace oomcast::terminal {
namespace {

constexpr double kAlarmSeconds = 15 * 60;

}  // namespace

std::string size_text(const Figure& bytes) {
  return bytes ? format_bytes(*bytes) : "?";
}

std::string growth_text(const Figure& bytes_per_second) {
  if (!bytes_per_second) return "?";
  if (*bytes_per_second == 0) return "0";
  return (*bytes_per_second > 0 ? "+" : "") + format_rate(*bytes_per_second);
}

std::string cow_text(const Process& process) {
  if (!process.cow) return "?";
  return fmt::format("{}{}{}", process.counted_from_start ? "" : ">",
                     process.cow_estimated ? "~" : "", format_bytes(*process.cow));
}

std::string role_text(const Process& process) {
  if (process.role.empty() || process.role == name_of(Role::other)) {
    return process.comm.empty() ? "?" : process.comm;
  }
  return process.worker ? fmt::format("{} {}", process.role, *process.worker) : process.role;
}

std::string process_text(const Process& process) {
  return fmt::format("{}{} (pid {})", process.rank ? fmt::format("rank {} ", *process.rank) : "",
                     role_text(process), process.pid != 0 ? std::to_string(process.pid) : "?");
}

std::string domain_text(const Domain& domain) {
  if (domain.kind == name_of(DomainKind::shm)) return "/dev/shm";
  return domain.cgroup.empty() ? domain.kind : domain.kind + " " + domain.cgroup;
}

bool in_trouble(const Domain& domain) {
  return domain.thrashing || domain.seconds;
}

bool more_urgent(const Domain& a, const Domain& b) {
  const auto key = [](const Domain& domain) {
    return std::tuple(!domain.thrashing, domain.seconds.value_or(INFINITY),
                      domain.kind == name_of(DomainKind::shm), domain.headroom.value_or(INFINITY));
  };
  return key(a) < key(b);
}

Tone tone_of(const Domain& domain) {
  if (!in_trouble(domain)) return Tone::plain;
  const bool soon = domain.thrashing || domain.seconds < kAlarmSeconds;
  return soon && domain.enforced ? Tone::alarm : Tone::warning;
}

std::string countdown_text(const Domain& domain) {
  if (domain.thrashing) return "stuck";
  if (domain.seconds) return format_duration(*domain.seconds);
  return domain.shape.empty() || domain.shape == name_of(Shape::unknown) ? "?" : "-";
}

std::string outlook_text(const Domain& domain) {
  if (domain.thrashing) return "stuck at the limit";
  if (!domain.seconds) {
    if (domain.shape == name_of(Shape::startup)) return "starting up";
    return countdown_text(domain) == "?" ? "no forecast yet" : "no kill foreseen";
  }
  const char* event = domain.kind == name_of(DomainKind::shm) ? "/dev/shm full" : "OOM kill";
  return fmt::format("{} in {}", domain.enforced ? event : "over the advisory limit",
                     format_duration(*domain.seconds));
}

}  // namespace oomcast::terminal
