#include "agent/monitor/notifier.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agent/base/log.h"
#include "exporters/webhook/notices.h"

namespace oomcast {
namespace {

using std::chrono::seconds;

constexpr size_t kMostInOnePost = 10;
// So many posts go out at once, and then one in each period.
constexpr int kBurst = 5;
constexpr seconds kPeriod(60);
constexpr int kMostTries = 8;
constexpr seconds kTimeout(5);
constexpr double kLongestWaitSeconds = 300;

}  // namespace

// A kill or the job's end takes the place of a lesser notice when there is no room for both.
void Notifier::keep(const Message& notice) {
  if (waiting_.size() == kMostInOnePost) {
    ++left_out_;
    const auto is_lesser = [](const Message& one) { return one.kind < Message::Kind::kill; };
    const auto lesser = std::ranges::find_if(waiting_, is_lesser);
    if (is_lesser(notice) || lesser == waiting_.end()) return;
    waiting_.erase(lesser);
  }
  waiting_.push_back(notice);
}

void Notifier::send(const std::vector<Message>& notices) {
  if (notices.empty()) return;
  const std::scoped_lock lock(mutex_);
  for (const Message& notice : notices) keep(notice);
  wake_.notify_one();
}

void Notifier::run(const std::stop_token& stop) {
  Clock::time_point paid_until = Clock::now();
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
    wake_.wait_until(lock, stop, paid_until - (kBurst - 1) * kPeriod, [] { return false; });
    paid_until = std::max(paid_until, Clock::now()) + kPeriod;
    const std::string json = webhook_json(std::exchange(waiting_, {}), std::exchange(left_out_, 0));
    lock.unlock();
    post(json, stop);
    lock.lock();
  }
}

// No message names the URL, which is a secret.
void Notifier::post(const std::string& json, const std::stop_token& stop) {
  std::string problem;
  for (int tries = 1; tries <= kMostTries; ++tries) {
    const auto reply = client_({.url = url_,
                                .json = json,
                                .timeout = kTimeout,
                                .longest_body = size_t{1} << 20,
                                .allows_proxy = url_.starts_with("https:")});
    if (reply && reply->status / 100 == 2) return;
    problem = reply ? fmt::format("HTTP status {}", reply->status) : reply.error().line();
    const bool may_pass = reply
                              ? reply->status >= 500 || reply->status == 429 || reply->status == 408
                              : reply.error().code == 0;
    if (!may_pass) break;
    const auto now = Clock::now();
    const auto after = [&](double wait) {
      return now + seconds(static_cast<int64_t>(std::min(wait, kLongestWaitSeconds)));
    };
    const double asked = std::max(reply ? reply->retry_after : 0, 1.0);
    std::unique_lock lock(mutex_);
    wake_.wait_until(lock, stop, after(std::max(asked, static_cast<double>(1 << (tries - 1)))),
                     [] { return false; });
    lock.unlock();
    if (!stop.stop_requested()) continue;
    if (!give_up_at_) give_up_at_ = Clock::now() + kTimeout / 2 + seconds(1);
    if (after(asked) > *give_up_at_) break;
    std::this_thread::sleep_until(after(asked));
  }
  log::warning("--notify: the webhook was not told: " + problem);
}

}  // namespace oomcast
