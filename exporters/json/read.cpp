#include "exporters/json/read.h"

#include <fmt/core.h>

#include <sstream>

#include "exporters/json/reader.h"

namespace oomcast::json {
namespace {

// Writing JSON recurses, so the depth of a reply is bounded.
bool is_too_deep(const Json& value, int depth = 0) {
  constexpr int kDeepest = 32;
  if (!value.is_structured()) return false;
  return depth == kDeepest || std::any_of(value.begin(), value.end(), [&](const Json& inner) {
           return is_too_deep(inner, depth + 1);
         });
}

Result<Json> parse_reply(std::string_view text, const Json::parser_callback_t& keep = nullptr) {
  Json value = Json::parse(text, keep, false);
  if (value.is_discarded()) return fail("the reply is not JSON");
  if (is_too_deep(value)) return fail("the reply is nested too deeply");
  return value;
}

// `start` is where in the file the parser began.
tl::unexpected<Error> damaged(const Json::exception& error, size_t start = 0) {
  const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
  if (syntax == nullptr) return fail(std::string("damaged: ") + error.what());
  return fail(fmt::format("damaged: the JSON breaks off at byte {}", start + syntax->byte));
}

KillReport read_report(const Node& in) {
  constexpr size_t kMostMoments = 1024;
  constexpr double kLongestHistorySeconds = 1e9;
  const Node schema = in["schema"];
  const Node time = in["time"];
  const Node history = in["history"];
  in["victim"].expect(static_cast<bool>(in["victim"]), "there");
  schema.expect(schema.is_number_within(1e15) && schema.value <= kJsonSchema,
                fmt::format("{} at most, or read by a newer oomcast", kJsonSchema));
  time.expect(time.value.is_string() && unix_ns(time.value.get<std::string>()),
              "a time such as 2025-01-31T12:00:00Z");
  Kill kill;
  decode<KillReport>(in, kill);
  history.expect(kill.history.size() <= kMostMoments, "shorter");
  for (const Node& moment : history.items())
    static_cast<void>(moment["seconds_before_kill"].is_number_within(kLongestHistorySeconds));
  history.expect(std::ranges::is_sorted(kill.history, std::greater(), &Moment::seconds_before),
                 "in order of time");
  return to_report(kill, static_cast<bool>(in["stacks"]));
}

}  // namespace

Result<Status> parse_status(std::string_view text) {
  const auto reply = parse_reply(text);
  if (!reply) return tl::unexpected(reply.error());
  const Node in{*reply};
  int32_t schema = 0;
  const bool has_schema = decode<int32_t>(in["schema"], schema);
  if (has_schema && schema != kJsonSchema) {
    return fail(
        fmt::format("the reply has schema {}, and this version reads {}", schema, kJsonSchema),
        "use the agent's version of oomcast");
  }
  if (!has_schema || !in["processes"].value.is_array() || !in["domains"].value.is_array())
    return fail("the reply is not an oomcast status");
  Status status;
  decode<NodeState>(in, status);
  return status;
}

Result<std::vector<Kill>> parse_kills(std::string_view text) {
  // These two fields are nearly all of a report, and `top` shows neither.
  const auto reply = parse_reply(text, [](int, Json::parse_event_t event, const Json& key) {
    return event != Json::parse_event_t::key || (key != "history" && key != "processes");
  });
  if (!reply) return tl::unexpected(reply.error());
  const bool is_one = reply->contains("victim");
  if (!is_one && !reply->is_array()) return fail("the reply is not a list of kill reports");
  const Node in{*reply};
  std::vector<Kill> kills;
  for (const Node& one : is_one ? std::vector{in} : in.items())
    decode<KillReport>(one, kills.emplace_back());
  return kills;
}

Result<std::vector<JobRecord>> parse_jobs(std::string_view text) {
  const auto reply = parse_reply(text);
  if (!reply) return tl::unexpected(reply.error());
  if (!reply->is_array()) return fail("the reply is not a list of jobs");
  std::vector<JobRecord> records;
  for (const Node& one : Node{*reply}.items()) {
    Job job;
    decode<JobRecord>(one, job);
    records.push_back(to_record(job));
  }
  return records;
}

Result<std::string> as_ascii_line(std::string_view text) {
  return parse_reply(text).map([](const Json& value) { return value.dump(-1, ' ', true); });
}

Result<std::vector<KillReport>> read_kill_reports(const std::string& text) {
  std::vector<KillReport> reports;
  std::istringstream stream(text);
  size_t start = 0;
  try {
    while (!(stream >> std::ws).eof()) {
      start = static_cast<size_t>(stream.tellg());
      Json value;
      stream >> value;
      const Node root{.value = value, .strict = true};
      const Node list = value.is_array() ? root : root["kills"];
      for (const Node& one : list ? list.items() : std::vector{root})
        reports.push_back(read_report(one));
    }
  } catch (const Json::exception& error) {
    return damaged(error, start);
  } catch (const std::invalid_argument& error) {
    return fail(std::string("not a kill report: ") + error.what());
  }
  return reports;
}

Result<Share> check_kill_report(std::string_view text) {
  try {
    const Json report = Json::parse(text);
    if (!report.contains("schema") || !report.contains("victim"))
      return fail("not a kill report: it has no schema or no victim");
    const Json& victim = report["victim"];
    const auto name = [&](const char* key) {
      return victim.contains(key) && victim[key].is_string() ? victim[key].get<std::string>() : "";
    };
    const bool has_uid = victim.contains("uid") && victim["uid"].is_number_unsigned();
    return share_of({name("workload"),
                     name("hpc_job"),
                     "",
                     {name("namespace"), name("pod"), name("container")}},
                    has_uid ? std::optional(victim["uid"].get<uint32_t>()) : std::nullopt);
  } catch (const Json::exception& error) {
    return damaged(error);
  }
}

}  // namespace oomcast::json
