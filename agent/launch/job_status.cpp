#include "agent/launch/job_status.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "agent/base/text.h"
#include "exporters/json/json.h"
#include "exporters/json/received.h"

namespace oomcast {
namespace {

// Every status has this size, so it is never seen cut short.
constexpr off_t kStatusBytes = 1024;

// A report is these texts, each followed by a NUL.
using ReportFields = std::array<std::string, 7>;

std::optional<double> seconds_in(const std::string& text) {
  const auto seconds = parse_number<double>(text);
  return seconds && std::isfinite(*seconds) ? seconds : std::nullopt;
}

void add_report(const ReportFields& fields, StatusFile::Reports& reports) {
  const auto& [kind, state, time, cost, step, path, detail] = fields;
  if (state == "ready") {
    for (const std::string_view pid : split(detail, ' '))
      reports.workers.push_back(parse_number<int32_t>(pid).value_or(0));
    return;
  }
  reports.rescues.push_back({json::named(kind, Rescue::Kind::save),
                             json::named(state, Rescue::State::told), seconds_in(time).value_or(0),
                             parse_number<int64_t>(step), path, detail, seconds_in(cost)});
}

}  // namespace

Fd open_status_file() {
  Fd file(memfd_create("oomcast-status", MFD_CLOEXEC));
  std::ignore = ftruncate(file.get(), kStatusBytes);
  return file;
}

void StatusFile::write(const JobStatus& status) const {
  std::string text = job_status_json(status);
  text.resize(kStatusBytes, ' ');
  std::ignore = pwrite(fd_, text.data(), text.size(), 0);
}

StatusFile::Reports StatusFile::read() {
  constexpr off_t kMostAtOnce = off_t{256} << 10;
  const off_t from = kStatusBytes + bytes_read_;
  const off_t waiting = std::clamp<off_t>(lseek(fd_, 0, SEEK_END) - from, 0, kMostAtOnce);
  std::string text(static_cast<size_t>(waiting), '\0');
  Reports reports;
  if (waiting == 0 || pread(fd_, text.data(), text.size(), from) != waiting) return reports;
  ReportFields fields;
  size_t whole = 0;
  for (size_t at = 0, count = 0, end = 0; (end = text.find('\0', at)) != std::string::npos;) {
    fields.at(count++ % fields.size()) = text.substr(at, end - at);
    at = end + 1;
    if (count % fields.size() != 0) continue;
    add_report(fields, reports);
    whole = at;
  }
  bytes_read_ += static_cast<off_t>(whole);
  // The file counts against the job's limit, so what has been read is given back.
  std::ignore =
      fallocate(fd_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kStatusBytes, bytes_read_);
  return reports;
}

}  // namespace oomcast
