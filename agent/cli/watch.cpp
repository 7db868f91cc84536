#include <algorithm>

#include "agent/base/text.h"
#include "agent/cli/commands.h"
#include "agent/cli/job_flags.h"
#include "agent/launch/attach.h"

namespace oomcast {
namespace {

constexpr const char* kWatchNotes =
    R"(Any process of a job finds the whole job, and so does a Slurm job's id on a node
where it runs. No root is needed for your own job. Ctrl-C ends the watching with a
summary, and the job goes on. Sizes and file names are as for `oomcast run`.

Examples:
  oomcast watch 4312
  oomcast watch --record job.oomcast $(pgrep -f train.py)
  srun --overlap --jobid 5120 --ntasks-per-node 1 oomcast watch --job 5120)";

Flag id_flag(std::vector<std::string>& ids) {
  const auto take = [&ids](std::string text) -> Result<> {
    std::ranges::replace_if(
        text, [](char c) { return c == ',' || c == '\n'; }, ' ');
    const auto words = split(trim(text), ' ');
    if (words.empty() || !std::ranges::all_of(words, is_job_id)) {
      return fail("'" + text + "' is not the id of a process or of a Slurm job",
                  "`oomcast top` and `squeue --me` list them");
    }
    ids.insert(ids.end(), words.begin(), words.end());
    return {};
  };
  return {.name = "PID",
          .value = "PID",
          .help = "A process of the job, or the Slurm job's id",
          .take = take,
          .repeats = true};
}

}  // namespace

Subcommand watch_command(HttpClient webhook_client) {
  static JobOptions o{.webhook_client = webhook_client};
  static JobQuery query;
  return {.name = "watch",
          .summary = "Watch a job that is running already, as run would",
          .notes = kWatchNotes,
          .flags = with_job_flags(
              {id_flag(query.ids), switch_flag("--pid", query.is_pid, "The number is a PID"),
               excluding("--pid", switch_flag("--job", query.is_slurm_job,
                                              "The number is a Slurm job's id")),
               size_flag("--memory-limit", o.memory_limit,
                         "Forecast against this limit too; it is not enforced")},
              o),
          .run = [](auto) {
            begin_job_command(o);
            return attach_to_job(query, o).map([] { return 0; });
          }};
}

}  // namespace oomcast
