// Posts notices to a webhook from a thread of its own, with retries and a rate limit for each
// owner.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "agent/net/http_client.h"
#include "exporters/webhook/notices.h"

namespace oomcast {

struct Webhook {
  std::string url;  // empty for none
  std::string ca_file;
  WebhookFormat format = WebhookFormat::slack;
};

// When it is destroyed it posts what is waiting, whatever the rate limit, and retries for a few
// seconds only.
class Notifier {
 public:
  Notifier(Webhook webhook, HttpClient client) : webhook_(std::move(webhook)), client_(client) {}

  // Never waits. An owner's notices that the rate limit holds back go out together in one post.
  void send(const std::vector<Notice>& notices);

  // Takes effect at the next try.
  void set_url(std::string url);
  [[nodiscard]] WebhookStats stats() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Queue {
    std::vector<Notice> waiting;
    size_t left_out = 0;
    Clock::time_point paid_until;  // its burst is whole again then
  };

  [[nodiscard]] Queue* next_queue();
  void run(const std::stop_token& stop);
  Result<> post(const std::string& json, const std::stop_token& stop);

  Webhook webhook_;
  const HttpClient client_;
  // Set once it is asked to stop. For the thread only.
  std::optional<Clock::time_point> give_up_at_;
  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  std::map<std::string, Queue> queues_;  // by owner
  WebhookStats stats_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace oomcast
