#include "exporters/text/rescues.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/base/units.h"

namespace oomcast {
namespace {

std::string save_text(const Rescue& save) {
  const std::string when = (save.step ? fmt::format("at step {}, ", *save.step) : "") + "after " +
                           format_duration(save.seconds);
  switch (save.state) {
    case Rescue::State::unanswered:
      return "a save was asked for " + when + ", and nothing in the job answered";
    case Rescue::State::told:
      return fmt::format("{} {}, and the job has not said whether it saved", save.detail, when);
    case Rescue::State::begun:
      return "a save was begun " + when + ", and did not finish";
    case Rescue::State::failed:
      return "no save was made " + when + ", because " +
             (save.detail.empty() ? "it failed on another node" : save.detail);
    case Rescue::State::done:
      break;
  }
  return save.path + ", " + when + (save.is_trainers_own() ? "; " + save.detail : "");
}

std::string times_text(int64_t count) {
  return count == 1 ? "once" : count == 2 ? "twice" : fmt::format("{} times", count);
}

std::string cost_text(double seconds) {
  if (seconds <= 0) return "";
  return ", which took " + (seconds < 0.1 ? "under 0.1 s" : format_duration(seconds));
}

std::string failure_text(const Rescue& rescue) {
  return rescue.kind == Rescue::Kind::workers
             ? "the workers are no longer replaced, because " + rescue.detail
             : "the job is not started again, because " + rescue.detail;
}

}  // namespace

std::string news_text(const RescueNews& news) {
  const Rescue& rescue = news.rescue;
  const std::string cost = cost_text(rescue.cost.value_or(0));
  if (!rescue.is_done())
    return rescue.kind == Rescue::Kind::save ? save_text(rescue) : failure_text(rescue);
  if (rescue.kind == Rescue::Kind::save) {
    return fmt::format("memory is running out, so {} was saved{}{}", rescue.path,
                       rescue.step ? fmt::format(" at step {}", *rescue.step) : "", cost);
  }
  if (rescue.kind == Rescue::Kind::restart)
    return fmt::format("the job has stopped and is started again (restart {})", news.count);
  return news.count == 1
             ? "memory was running out, so the DataLoader's workers were replaced" + cost
             : "the DataLoader's workers have now been replaced " + times_text(news.count);
}

std::vector<std::string> save_lines(const Rescues& rescues, bool killed) {
  std::vector<Rescue> saves;  // newest first
  std::copy_if(rescues.latest.rbegin(), rescues.latest.rend(), std::back_inserter(saves),
               [](const Rescue& one) { return one.kind == Rescue::Kind::save; });
  if (!killed &&
      std::ranges::count(saves, Rescue::State::unanswered, &Rescue::state) == std::ssize(saves))
    return {};
  if (saves.empty()) return {"nothing: no save was asked for"};
  const auto saved = std::ranges::find(saves, Rescue::State::done, &Rescue::state);
  if (saved == saves.begin()) return {save_text(*saved)};
  if (saved != saves.end()) return {save_text(*saved), "later, " + save_text(saves.front())};
  const auto told = std::ranges::find(saves, Rescue::State::told, &Rescue::state);
  return {told != saves.end() ? "not known: " + save_text(*told)
                              : "nothing: " + save_text(saves.front())};
}

std::vector<std::string> rescue_lines(const Rescues& rescues) {
  using enum Rescue::Kind;
  std::vector<std::string> lines;
  for (const Rescue::Kind kind : {workers, restart}) {
    const auto& [count, cost] = rescues.of(kind);
    if (count > 0) {
      lines.push_back((kind == workers ? "the DataLoader's workers were replaced "
                                       : "the job was started again ") +
                      times_text(count) + cost_text(cost));
    }
    if (count > 0 && kind == restart && rescues.of(save).count > 0) {
      lines.back() +=
          "; it saved " + times_text(rescues.of(save).count) + cost_text(rescues.of(save).cost);
    }
    const auto last =
        std::ranges::find(rescues.latest.rbegin(), rescues.latest.rend(), kind, &Rescue::kind);
    if (last == rescues.latest.rend()) continue;
    const std::string when = "after " + format_duration(last->seconds) + ", ";
    if (last->state == Rescue::State::failed) lines.push_back(when + failure_text(*last));
    if (last->state == Rescue::State::told && kind == restart)
      lines.push_back(when + "the job stopped so that it can be started again");
  }
  return lines;
}

}  // namespace oomcast
