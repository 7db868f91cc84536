#include "agent/monitor/notifier.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agent/base/log.h"

namespace oomcast {
namespace {

using std::chrono::seconds;

constexpr size_t kMostInOnePost = 25;
// So many posts of an owner go out at once, and then one in each period.
constexpr int kBurst = 5;
constexpr seconds kPeriod(60);
constexpr seconds kBetweenPosts(1);  // Slack's limit
constexpr int kMostTries = 8;
constexpr seconds kTimeout(5);
constexpr seconds kAfterStop(4);
constexpr double kLongestWaitSeconds = 300;

void drop_one(std::vector<Notice>& notices) {
  const auto repeat = std::ranges::find_if(notices, &Notice::is_repeat);
  if (repeat != notices.end()) {
    notices.erase(repeat);
  } else {
    trim_fairly(notices, notices.size() - 1, &Notice::share);
  }
}

}  // namespace

void Notifier::send(const std::vector<Notice>& notices) {
  if (notices.empty()) return;
  const std::scoped_lock lock(mutex_);
  for (const Notice& notice : notices) {
    Queue& queue = queues_[notice.share.owner];
    queue.waiting.push_back(notice);
    if (queue.waiting.size() <= kMostInOnePost) continue;
    drop_one(queue.waiting);
    ++queue.left_out;
    ++stats_.notices_dropped;
  }
  wake_.notify_one();
}

void Notifier::set_url(std::string url) {
  const std::scoped_lock lock(mutex_);
  webhook_.url = std::move(url);
}

WebhookStats Notifier::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

// Of the owners with something to post, the one who has posted least.
Notifier::Queue* Notifier::next_queue() {
  Queue* next = nullptr;
  for (auto& [owner, queue] : queues_) {
    if (!queue.waiting.empty() && (next == nullptr || queue.paid_until < next->paid_until))
      next = &queue;
  }
  return next;
}

void Notifier::run(const std::stop_token& stop) {
  Clock::time_point next_post;
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [&] { return next_queue() != nullptr; })) {
    Queue* queue = next_queue();
    const auto due = std::max(next_post, queue->paid_until - (kBurst - 1) * kPeriod);
    if (wake_.wait_until(lock, stop, due, [&] { return next_queue() != queue; })) continue;
    const auto now = Clock::now();
    queue->paid_until = std::max(queue->paid_until, now) + kPeriod;
    const std::string json = webhook_json(std::exchange(queue->waiting, {}),
                                          std::exchange(queue->left_out, 0), webhook_.format);
    std::erase_if(queues_, [&](const auto& entry) {
      return entry.second.waiting.empty() && entry.second.paid_until < now;
    });
    lock.unlock();
    const Result<> posted = post(json, stop);
    if (!posted) log::warning("--notify: the webhook was not told: " + posted.error().line());
    next_post = Clock::now() + kBetweenPosts;
    lock.lock();
    ++(posted ? stats_.posts_sent : stats_.posts_failed);
  }
}

// No error names the URL, which is a secret.
Result<> Notifier::post(const std::string& json, const std::stop_token& stop) {
  if (give_up_at_ && Clock::now() > *give_up_at_) return fail("oomcast is stopping");
  for (int tries = 1;; ++tries) {
    std::unique_lock lock(mutex_);
    const Webhook webhook = webhook_;
    lock.unlock();
    const auto reply = client_({.url = webhook.url,
                                .json = json,
                                .ca_file = webhook.ca_file,
                                .timeout = kTimeout,
                                .longest_body = size_t{1} << 20,
                                .allows_proxy = webhook.url.starts_with("https:")});
    if (reply && reply->status / 100 == 2) return {};
    auto problem =
        fail(reply ? fmt::format("HTTP status {}", reply->status) : reply.error().line());
    const bool may_pass = reply
                              ? reply->status >= 500 || reply->status == 429 || reply->status == 408
                              : reply.error().code == 0;
    if (!may_pass || tries == kMostTries) return problem;
    const auto now = Clock::now();
    const auto after = [&](double wait) {
      return now + seconds(static_cast<int64_t>(std::min(wait, kLongestWaitSeconds)));
    };
    const double asked = std::max(reply ? reply->retry_after : 0, 1.0);
    lock.lock();
    wake_.wait_until(lock, stop, after(std::max(asked, static_cast<double>(1 << (tries - 1)))),
                     [] { return false; });
    lock.unlock();
    if (!stop.stop_requested()) continue;
    if (!give_up_at_) give_up_at_ = Clock::now() + kAfterStop;
    if (after(asked) > *give_up_at_) return problem;
    std::this_thread::sleep_until(after(asked));
  }
}

}  // namespace oomcast
