#include "agent/top/top.h"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "agent/base/log.h"
#include "agent/base/units.h"
#include "exporters/terminal/screen.h"
#include "exporters/terminal/viewport.h"
#include "exporters/terminal/wording.h"

namespace oomcast {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;
using terminal::Key;

// A forecast reaches farther with more samples. If they are slow to take, fewer are taken.
constexpr int kSamplesForOnce = 48;
constexpr int kFewestForOnce = 12;

// A feed, and the page data made from its readings so far.
struct Watch {
  std::unique_ptr<Feed> feed;
  bool standalone = false;
  terminal::PageData data;
  std::string json;
  Clock::time_point changed = Clock::now();

  // Returns whether the reading is of a new sample.
  bool take(Result<Reading> reading) {
    data.problem = reading ? "" : reading.error().cause;
    const bool is_new = reading && reading->json != json;
    if (reading) data.kills = std::move(reading->kills);
    if (!is_new) return false;
    changed = Clock::now();
    json = std::move(reading->json);
    data.status = std::move(reading->status);
    data.sparklines.add(data.status);
    return true;
  }
};

Result<Watch> start_watch(std::unique_ptr<Feed> feed, bool standalone, std::string origin) {
  auto first = feed->read();
  if (!first) return tl::unexpected(first.error());
  Watch watch{std::move(feed), standalone, {std::move(origin)}};
  watch.take(std::move(first));
  return watch;
}

Result<Watch> open_watch(const TopOptions& options) {
  std::string origin = "standalone";
  if (!options.standalone && !options.sampler.watch.match) {
    const std::string url = options.agent.empty() ? kLocalAgent : options.agent;
    auto watch = start_watch(agent_feed(url, options.access, options.http_client), false,
                             "agent " + url_to_show(url));
    if (watch) return watch;
    if (!options.agent.empty()) {
      Error error = watch.error();
      if (error.fix.empty()) error.fix = "check the agent's --listen, or use --standalone";
      return tl::unexpected(error);
    }
    origin += " (no status from " + url_to_show(url) + ")";
  }
  auto feed = own_feed(options.sampler);
  if (!feed) return fail_in(origin, feed.error());
  return start_watch(std::move(*feed), true, origin);
}

// Reads on a thread of its own, so that keys work while a request to an agent is slow.
class Poller {
 public:
  Poller(Feed& feed, nanoseconds interval)
      : feed_(feed),
        thread_([this, interval](const std::stop_token& stop) { run(interval, stop); }) {}

  // Readable when take() has a reading.
  [[nodiscard]] int fd() const { return ready_.get(); }

  std::optional<Result<Reading>> take() {
    const std::scoped_lock lock(mutex_);
    eventfd_t count = 0;
    eventfd_read(ready_.get(), &count);
    return std::exchange(latest_, std::nullopt);
  }

 private:
  void run(nanoseconds interval, const std::stop_token& stop) {
    const std::stop_callback cancel(stop, [&] { feed_.cancelled = true; });
    std::unique_lock lock(mutex_);
    auto due = Clock::now() + interval;
    while (!timer_.wait_until(lock, stop, due, [&] { return stop.stop_requested(); })) {
      lock.unlock();
      auto reading = feed_.read();
      lock.lock();
      latest_ = std::move(reading);
      eventfd_write(ready_.get(), 1);
      due = std::max(due + interval, Clock::now() + interval / 2);
    }
  }

  Feed& feed_;
  Fd ready_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex_;
  std::condition_variable_any timer_;
  std::optional<Result<Reading>> latest_;
  std::jthread thread_;
};

int show_live(Watch& watch, const TopOptions& options) {
  Poller poller(*watch.feed, options.interval);
  terminal::Screen screen;
  terminal::Viewport viewport;
  terminal::ViewOptions view = options.view;
  std::string typed;
  while (true) {
    if (auto reading = poller.take()) watch.take(std::move(*reading));
    watch.data.age_seconds = std::chrono::duration<double>(Clock::now() - watch.changed).count();
    watch.data.warning = screen.last_logged();
    const auto [width, height] = terminal::output_size();
    screen.draw(viewport.show(lay_out(watch.data, view, width), width, height));

    const auto input = screen.wait(poller.fd(), std::chrono::milliseconds(1500));
    if (input.fatal_signal != 0) return input.fatal_signal == SIGINT ? 0 : 128 + input.fatal_signal;
    for (const Key key : terminal::take_keys(typed += input.typed)) {
      if (key == Key::quit) return 0;
      if (key == Key::workers) view.workers = !view.workers;
      if (key == Key::advice) view.advice = !view.advice;
      viewport.scroll(key);
    }
  }
}

Result<> print(const Watch& watch, const TopOptions& options) {
  std::string text;
  if (options.json) {
    const auto json = json::as_ascii_line(watch.json);
    if (!json) return tl::unexpected(json.error());
    text = *json + "\n";
  } else {
    const auto page = lay_out(watch.data, options.view, terminal::output_size().width);
    const bool colour = terminal::has_colour();
    for (const auto* lines : {&page.head, &page.body}) {
      for (const terminal::Line& line : *lines) text += line.text(colour) + "\n";
    }
    if (options.follow) text += "\n";
  }
  return write_stdout(text);
}

Result<> print_once(Watch& watch, const TopOptions& options) {
  const auto began = Clock::now();
  for (int i = 1; watch.standalone && i <= kSamplesForOnce; ++i) {
    if (i > kFewestForOnce && Clock::now() > began + options.sample_for) break;
    std::this_thread::sleep_until(began + options.sample_for / kSamplesForOnce * i);
    auto reading = watch.feed->read();
    if (!reading) return tl::unexpected(reading.error());
    watch.take(std::move(reading));
  }
  if (watch.standalone && std::ranges::none_of(watch.data.status.domains, terminal::in_trouble)) {
    watch.data.warning =
        fmt::format("From {} of samples. A longer --sample-for, or an agent, sees farther ahead.",
                    format_duration(watch.data.sparklines.seconds()));
  }
  return print(watch, options);
}

// A failed reading is only logged, so that this goes on across an agent's restart.
Result<> print_each_update(Watch& watch, const TopOptions& options) {
  log::Recurring problems;
  for (bool is_new = true;;) {
    if (auto printed = is_new ? print(watch, options) : Result<>(); !printed) return printed;
    std::this_thread::sleep_for(options.interval);
    auto reading = watch.feed->read();
    problems.check(reading.map([](const auto&) {}));
    is_new = watch.take(std::move(reading));
  }
}

}  // namespace

Result<int> run_top(const TopOptions& options) {
  terminal::adopt_locale();
  auto watch = open_watch(options);
  if (!watch) return tl::unexpected(watch.error());
  if (options.json && options.agent.empty() && !options.standalone) log::notice(watch->data.origin);
  if (options.follow) return print_each_update(*watch, options).map([] { return 0; });
  if (options.once || options.json || !terminal::has_screen()) {
    return print_once(*watch, options).map([] { return 0; });
  }
  return show_live(*watch, options);
}

}  // namespace oomcast
