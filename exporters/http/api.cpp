#include "exporters/http/api.h"

#include <fmt/core.h>

#define ZLIB_CONST
#include <zlib.h>

#include "exporters/json/for_user.h"
#include "exporters/json/json.h"
#include "exporters/prometheus/metrics.h"

namespace oomcast {
namespace {

constexpr const char* kJson = "application/json";
constexpr const char* kExposition = "text/plain; version=0.0.4; charset=utf-8";
constexpr const char* kRoutes =
    "/metrics\n/healthz\n/readyz\n/api/v1/status\n/api/v1/kills\n/api/v1/jobs\n";

std::string json_list(const ReportTexts& reports, std::optional<uint32_t> only_user) {
  std::string list = "[";
  for (const auto& [id, text] : reports) {
    const std::string filtered = only_user ? kill_report_for_user(*text, *only_user) : "";
    const std::string& shown = only_user ? filtered : *text;
    if (list.size() > 1 && !shown.empty()) list += ',';
    list += shown;
  }
  return list + "]\n";
}

// Leaves a short reply as it is.
Response gzipped(Response reply) {
  constexpr size_t kShortest = 1024;
  constexpr int kWithGzipHeader = MAX_WBITS + 16;
  z_stream stream{};
  if (reply.body.size() < kShortest || deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED,
                                                    kWithGzipHeader, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    return reply;
  stream.next_in = reinterpret_cast<const Bytef*>(reply.body.data());
  stream.avail_in = static_cast<uInt>(reply.body.size());
  std::string packed;
  std::array<char, size_t{16} << 10> piece{};
  for (int status = Z_OK; status == Z_OK;) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    status = deflate(&stream, Z_FINISH);
    packed.append(piece.data(), piece.size() - stream.avail_out);
  }
  deflateEnd(&stream);
  return {reply.status, reply.content_type, std::move(packed), true};
}

}  // namespace

void Api::publish(std::shared_ptr<const NodeState> state, const AgentStats& stats) {
  const std::scoped_lock lock(mutex_);
  if (state != view_.state) view_.published = Clock::now();
  view_.state = std::move(state);
  view_.stats = stats;
  in_flight_.clear();
  ++view_version_;
}

void Api::publish_reports(ReportTexts reports) {
  auto shared = std::make_shared<const ReportTexts>(std::move(reports));
  const std::scoped_lock lock(mutex_);
  view_.reports = std::move(shared);
  in_flight_.clear();
  ++view_version_;
}

void Api::publish_jobs(JobRecords jobs) {
  const std::scoped_lock lock(mutex_);
  view_.jobs = std::move(jobs);
  in_flight_.clear();
  ++view_version_;
}

std::shared_ptr<const Response> Api::share(std::string_view path, std::optional<uint32_t> only_user,
                                           bool takes_gzip) const {
  const std::tuple key(std::string(path), only_user, takes_gzip);
  constexpr size_t kSmallestShared = size_t{64} << 10;
  uint64_t version = 0;
  {
    const std::scoped_lock lock(mutex_);
    version = view_version_;
    const auto found = in_flight_.find(key);
    if (auto reply = found == in_flight_.end() ? nullptr : found->second.lock()) return reply;
  }
  Response plain = handle(path, only_user);
  auto reply =
      std::make_shared<const Response>(takes_gzip ? gzipped(std::move(plain)) : std::move(plain));
  const std::scoped_lock lock(mutex_);
  if ((reply->gzipped || reply->body.size() >= kSmallestShared) && version == view_version_)
    in_flight_[key] = reply;
  return reply;
}

Response Api::handle(std::string_view path, std::optional<uint32_t> only_user) const {
  const View view = [&] {
    const std::scoped_lock lock(mutex_);
    return view_;
  }();
  if (path == "/") return {.body = kRoutes};
  if (path == "/api/v1/kills")
    return {.content_type = kJson, .body = json_list(*view.reports, only_user)};
  if (path == "/api/v1/jobs")
    return {.content_type = kJson, .body = jobs_json(*view.jobs, only_user) + "\n"};
  const bool is_check = path == "/healthz" || path == "/readyz";
  if (!is_check && path != "/metrics" && path != "/api/v1/status") {
    return {.status = 404, .body = fmt::format("no such route; there are:\n{}", kRoutes)};
  }
  if (is_check && Clock::now() - view.published > stale_after_) {
    return {.status = 503, .body = "sampling has stalled\n"};
  }
  if (!view.state && path != "/healthz") return {.status = 503, .body = "no sample yet\n"};
  if (is_check) return {.body = "ok\n"};
  if (path == "/metrics") {
    return {.content_type = kExposition, .body = metrics_text(*view.state, view.stats, metrics_)};
  }
  return {
      .content_type = kJson,
      .body =
          (only_user ? status_for_user(*view.state, *only_user) : status_json(*view.state)) + "\n"};
}

}  // namespace oomcast
