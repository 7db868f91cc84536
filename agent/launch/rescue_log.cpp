#include "agent/launch/rescue_log.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "agent/base/system.h"
#include "agent/base/text.h"
#include "agent/base/units.h"
#include "exporters/json/received.h"

namespace oomcast {

RescueLog::RescueLog(int status_fd) : fd_(status_fd), began_ns_(monotonic_ns()) {}

void RescueLog::note_request() {
  add({.state = Rescue::State::unanswered});
}

void RescueLog::note_told(std::string how) {
  add({.state = Rescue::State::told, .detail = std::move(how)});
}

// An entry is replaced by the answer to it. Every rank reports the same save, so a repeat is too.
void RescueLog::add(Rescue rescue) {
  using enum Rescue::State;
  constexpr size_t kMostKept = 100;
  rescue.seconds = to_seconds(monotonic_ns() - began_ns_);
  if (!rescues_.empty() && rescues_.back().state == unanswered) rescues_.pop_back();
  if (!rescues_.empty() && rescue.state != unanswered) {
    const Rescue& last = rescues_.back();
    const bool is_same_save = last.step == rescue.step && last.path == rescue.path;
    if (is_same_save && last.state == rescue.state && rescue.detail.empty()) return;
    if (last.state == told || (is_same_save && (last.state == begun || last.state == rescue.state)))
      rescues_.pop_back();
  }
  if (rescues_.size() == kMostKept) rescues_.erase(rescues_.begin());
  rescues_.push_back(std::move(rescue));
}

bool RescueLog::read_reports() {
  constexpr off_t kMostAtOnce = off_t{256} << 10;
  const off_t before = read_up_to_;
  const off_t waiting = std::clamp<off_t>(lseek(fd_, 0, SEEK_END) - before, 0, kMostAtOnce);
  std::string text(static_cast<size_t>(waiting), '\0');
  if (pread(fd_, text.data(), text.size(), before) != waiting) return false;
  std::array<std::string, 4> fields;
  for (size_t at = 0, count = 0, end = 0; (end = text.find('\0', at)) != std::string::npos;) {
    fields.at(count++ % fields.size()) = text.substr(at, end - at);
    at = end + 1;
    if (count % fields.size() != 0) continue;
    const auto& [state, step, path, detail] = fields;
    add({json::named(state, Rescue::State::told), 0, parse_number<int64_t>(step), path, detail});
    read_up_to_ = before + static_cast<off_t>(at);
  }
  return read_up_to_ != before;
}

}  // namespace oomcast
