#include "exporters/terminal/wording.h"

#include <fmt/core.h>

#include <cmath>
#include <tuple>

#include "exporters/text/causes.h"
#include "exporters/text/names.h"

namespace oomcast::terminal {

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
  return fmt::format("{}{}{}", process.counted_from_start.value_or(true) ? "" : ">",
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
  if (!domain.is().memory) return std::string(domain.is().words);
  const std::string which = domain.cgroup + domain.device;
  const bool early = !domain.killer.empty() && domain.killer != name_of(Killer::kernel);
  return domain.kind + (which.empty() ? "" : " " + which) +
         (early ? " (" + domain.killer + ")" : "");
}

std::string with_workload(const std::string& text, const Workload& workload) {
  const std::string name = workload_name(workload);
  return name.empty() ? text : text + " of " + name;
}

std::string cause_text(const Domain& domain) {
  return domain.cause == name_of(Cause::none) ? "" : domain.cause;
}

std::string explanation_text(const Domain& domain) {
  const Cause cause = json::named(domain.cause, Cause::none);
  return (cause == Cause::none ? domain.cause : cause_label(cause)) + ". " +
         domain.observations.value_or(domain.evidence);
}

Line kill_line(const Kill& kill) {
  // The earliest stored reports have no witness.
  const bool certain = kill.witness.empty() || kill.witness == name_of(Witness::probe);
  Line line(certain ? "" : "most likely ");
  line.add(with_workload(process_text(kill.victim), kill.victim.workload), Tone::strong);
  if (kill.victims.size() > 1) line.add(fmt::format(" and {} more", kill.victims.size() - 1));
  line.add(", in " + domain_text({.kind = kill.kind,
                                  .cgroup = kill.cgroup,
                                  .killer = kill.killer == name_of(Killer::other) ? kill.sender
                                                                                  : kill.killer}));
  if (kill.domain && !cause_text(*kill.domain).empty()) line.add("; " + kill.domain->cause);
  return line.add(kill.warning_seconds
                      ? "; forecast " + format_duration(*kill.warning_seconds) + " ahead"
                      : "; not forecast");
}

bool in_trouble(const Domain& domain) {
  return domain.thrashing || domain.seconds;
}

bool more_urgent(const Domain& a, const Domain& b) {
  const auto key = [](const Domain& domain) {
    return std::tuple(!domain.thrashing, domain.seconds.value_or(INFINITY), !domain.is().memory,
                      domain.headroom.value_or(INFINITY));
  };
  return key(a) < key(b);
}

Tone tone_of(const Domain& domain) {
  if (!in_trouble(domain)) return Tone::plain;
  return (domain.thrashing || domain.alarm) && domain.enforced ? Tone::alarm : Tone::warning;
}

std::string countdown_text(const Domain& domain) {
  if (domain.thrashing) return "stuck";
  if (domain.seconds) return format_duration(*domain.seconds);
  return domain.outlook == name_of(Outlook::fits) ? "-" : "?";
}

std::string outlook_text(const Domain& domain) {
  if (domain.thrashing) return "stuck at the limit";
  if (!domain.seconds) {
    if (domain.shape == name_of(Shape::startup)) return "starting up";
    if (domain.outlook == name_of(Outlook::fits))
      return domain.until_job_ends ? "fits until the job ends" : "fits";
    return "no forecast yet";
  }
  const char* event = !domain.is().memory ? "/dev/shm full" : "OOM kill";
  return fmt::format("{} in {}{}", domain.enforced ? event : "over the advisory limit",
                     *domain.seconds < 1 ? "moments" : format_duration(*domain.seconds),
                     domain.alarm ? "" : " if this goes on");
}

}  // namespace oomcast::terminal
