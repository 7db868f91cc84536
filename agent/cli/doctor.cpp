#include <fmt/core.h>

#include <algorithm>

#include "agent/base/log.h"
#include "agent/cli/commands.h"
#include "agent/doctor/checks.h"
#include "exporters/json/json.h"

namespace oomcast {
namespace {

constexpr const char* kDoctorNotes =
    R"(Run it where the job will run: a login node has other limits than a Slurm job.
It exits with 1 only if oomcast cannot work here at all.

Examples:
  oomcast doctor
  srun oomcast doctor)";

}  // namespace

Subcommand doctor_command() {
  static bool json = false;
  static bool verbose = false;
  const auto run = [](auto) -> Result<int> {
    log::set_level(log::Level::error);  // what would be logged is among the findings
    const auto findings = check_machine();
    fmt::print("{}", json ? findings_json(findings) + "\n" : findings_text(findings, verbose));
    return std::ranges::count(findings, Finding::Grade::fail, &Finding::grade) > 0 ? 1 : 0;
  };
  return {.name = "doctor",
          .summary = "Check what oomcast can see on this machine, and say how to fix the rest",
          .notes = kDoctorNotes,
          .flags = {switch_flag("--json", json, "Print the findings as JSON"),
                    switch_flag("--verbose", verbose, "List each probe and its kernel hooks too")},
          .run = run};
}

}  // namespace oomcast
