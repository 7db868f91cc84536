// libFuzzer's entry to every parser written here. The first byte picks one.
#include <sys/mman.h>

#include <array>
#include <functional>
#include <sstream>

#include "agent/analysis/analyzer.h"
#include "agent/analysis/track/placement.h"
#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/sources/cgroupfs/mount.h"
#include "agent/sources/curves/curve.h"
#include "agent/sources/killers/settings.h"
#include "agent/sources/procfs/command_line.h"
#include "agent/sources/procfs/counters.h"
#include "agent/sources/procfs/shared_mappings.h"
#include "agent/sources/procfs/task_files.h"
#include "agent/storage/history_payload.h"
#include "agent/storage/layout.h"
#include "agent/storage/recording.h"
#include "tests/unit/binary_logs.h"

namespace oomcast {
namespace {

void read_recording(std::string_view bytes) {
  const Fd file(memfd_create("recording", 0));
  if (!write_all(file.get(), bytes)) return;
  auto reader = RecordingReader::open("/proc/self/fd/" + std::to_string(file.get()));
  while (reader && reader->next().value_or(false)) std::ignore = reader->sample().snapshot();
  // A file's checksums keep most inputs from the decoder, so it also gets them directly.
  SampleDecoder decoder;
  if (decoder.advance(bytes.substr(0, bytes.size() / 2)) &&
      decoder.advance(bytes.substr(bytes.size() / 2)))
    std::ignore = decoder.snapshot();
}

// Checksums keep most inputs from the decoders of binary logs, so two entries below frame
// them. There, the byte 0xff sets the records apart.
void read_log(const std::string& bytes) {
  std::istringstream log(bytes);
  const curves::Limit limit = bytes.size() % 3 == 0 ? curves::Limit{95, true} : curves::Limit{1e9};
  std::ignore = curves::parse_curve(log, "rss_mib",
                                    {.limit = limit, .series = bytes.size() % 2 == 0 ? "" : "sum"});
}

void parse(uint8_t which, std::string_view text) {
  ProcessFacts facts;
  const std::array<std::function<void()>, 20> parsers{
      [&] { parse_stat(text); },
      [&] { parse_status(text); },
      [&] { parse_shared_anon(text, 4096); },
      [&] { parse_memory_cgroup(text); },
      [&] { static_cast<void>(Counters::parse(text)); },
      [&] { parse_command_line(text); },
      [&] { apply_environment(Environment(text), facts), slurm_job_in(Environment(text)); },
      [&] { static_cast<void>(find_memory_mount(text).value_or(MemoryMount{}).folder_of(text)); },
      [&] { ids_in_cgroup(text); },
      [&] { static_cast<void>(parse_size(text)), static_cast<void>(parse_duration(text)); },
      [&] { printable(text); },
      [&] { static_cast<void>(decode<Snapshot>(text)); },
      [&] { static_cast<void>(decode_history(text)); },
      [&] { read_recording(text); },
      [&] { read_log(std::string(text)); },
      [&] { parse_shared_mappings(text); },
      [&] { parse_tmpfs_mounts(text); },
      [&] {
        parse_kubelet(text, text), parse_earlyoom(text), parse_slurm(text),
            parse_ray(Environment(text));
      },
      [&] { read_log(curves::wandb_file(split(text, '\xff'))); },
      [&] { read_log(curves::event_file(split(text, '\xff'))); }};
  parsers.at(which % parsers.size())();
}

}  // namespace
}  // namespace oomcast

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) oomcast::parse(data[0], {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
