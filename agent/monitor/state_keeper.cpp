#include "agent/monitor/state_keeper.h"

#include "agent/base/text.h"
#include "agent/sources/procfs/procfs.h"
#include "exporters/json/json.h"
#include "exporters/json/read.h"

namespace oomcast {
namespace {

// The history is saved soon after news, so that an agent that has crashed does not tell it again,
// or lose a count.
constexpr int64_t kSaveNewsEveryNs = 3'000'000'000;
// A report is served after its write, so that a client sees none that a crash could still lose. If
// the write takes longer than this, the report is served from memory.
constexpr int64_t kLongestReportWaitNs = 5'000'000'000;
constexpr size_t kLargestReport = size_t{64} << 20;

}  // namespace

StateKeeper::StateKeeper(const StateDir& dir, size_t most_reports,
                         std::function<void(ReportTexts)> serve)
    : dir_(dir),
      most_reports_(most_reports),
      serve_(std::move(serve)),
      boot_id_(Procfs().boot_id()) {
  for (const std::string& id : dir_.report_ids()) {
    const auto path = dir_.report_path(id);
    const auto text = read_file(path, kLargestReport);
    if (!text) {
      log::warning(text.error().cause + "; that report is skipped");
    } else if (const auto share = json::check_kill_report(*text); !share) {
      log::warning(path.string() + ": " + share.error().cause + "; that report is skipped");
    } else {
      const size_t start = text->find('{');  // an editor may have put a byte-order mark first
      reports_[id] = std::make_shared<const std::string>(trim(text->substr(start)));
      shares_.emplace_back(id, *share);
      if (shares_.size() == 2 * most_reports_) trim_reports();
    }
  }
  trim_reports();
  stored_reports_ = reports_;
  serve_(reports_);
}

Analyzer StateKeeper::restore_analyzer() const {
  auto history = dir_.load_history(boot_id_);
  if (history) return Analyzer(std::move(*history).value_or(SavedHistory()));
  log::warning(history.error().cause + "; history starts afresh, and the file is kept as " +
               dir_.set_history_aside().string());
  return {};
}

void StateKeeper::add(const NodeState& state, const Analyzer& analyzer) {
  for (const KillReport& report : state.new_reports) keep_report(report);
  trim_reports();
  if (!report_writer_.is_busy()) writer_idle_ns_ = state.time_ns;
  if (state.time_ns - writer_idle_ns_ > kLongestReportWaitNs) serve_(reports_);
  if (retry_reports_.exchange(false) || !state.new_reports.empty()) {
    report_writer_.submit([this, reports = reports_] {
      if (!report_problems_.check(store_reports(reports))) {
        ++failed_writes_;
        retry_reports_ = true;
      }
      serve_(reports);
    });
  }
  has_unsaved_news_ =
      has_unsaved_news_ || !state.new_reports.empty() ||
      std::ranges::any_of(state.domains, [](auto& one) { return one.news != News::none; });
  if (!timer_.is_due(state.time_ns) &&
      !(has_unsaved_news_ && timer_.since_save_ns(state.time_ns) >= kSaveNewsEveryNs))
    return;
  has_unsaved_news_ = false;
  timer_.note_save(state.time_ns);
  save_history(analyzer);
}

void StateKeeper::finish(const Analyzer& analyzer) {
  save_history(analyzer);
  report_writer_.finish();
  history_writer_.finish();
}

void StateKeeper::keep_report(const KillReport& report) {
  auto text = std::make_shared<const std::string>(kill_report_json(report));
  if (reports_.insert_or_assign(report.id, std::move(text)).second)
    shares_.emplace_back(report.id,
                         report.victims.empty() ? Share() : share_of(report.victims.front()));
}

void StateKeeper::trim_reports() {
  if (shares_.size() <= most_reports_) return;
  trim_fairly(shares_, most_reports_, [](const auto& entry) { return entry.second; });
  ReportTexts kept;
  for (const auto& [id, share] : shares_) kept.insert(reports_.extract(id));
  reports_ = std::move(kept);
}

// Writes the new and changed reports. Old files are removed only after that has succeeded.
Result<> StateKeeper::store_reports(const ReportTexts& reports) {
  std::erase_if(stored_reports_, [&](const auto& old) { return !reports.contains(old.first); });
  for (const auto& [id, text] : reports) {
    if (stored_reports_[id] == text) continue;
    if (auto written = dir_.write_report(id, *text + "\n"); !written) {
      return fail_in("kill report kept in memory only", written.error(),
                     "it is written when it can be");
    }
    stored_reports_[id] = text;
  }
  const auto ids = dir_.report_ids();
  size_t files = ids.size();
  for (const std::string& id : ids) {
    if (files <= most_reports_ || reports.contains(id)) continue;
    dir_.remove_report(id);
    --files;
  }
  return {};
}

void StateKeeper::save_history(const Analyzer& analyzer) {
  history_writer_.submit([this, history = analyzer.history()] {
    if (!history_problems_.check(dir_.save_history(boot_id_, history))) ++failed_writes_;
  });
}

}  // namespace oomcast
