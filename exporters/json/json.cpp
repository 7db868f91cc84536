#include "exporters/json/json.h"

#include <nlohmann/json.hpp>

#include "agent/base/text.h"
#include "exporters/json/objects.h"

namespace oomcast {
namespace {

using OrderedJson = nlohmann::ordered_json;

template <typename T>
OrderedJson encode(const T& value);

// The `io` of objects.h that builds an object.
struct Writer {
  OrderedJson out = OrderedJson::object();

  bool operator()(std::string_view key, const auto& value, auto... /*for the Reader*/) {
    out[std::string(key)] = encode(value);
    return true;
  }
  void object(std::string_view key, const auto& list_fields) {
    Writer inner;
    list_fields(inner);
    out[std::string(key)] = std::move(inner.out);
  }
  void flat(const auto& value, auto /*member*/, auto... options) {
    json::fields(*this, value, options...);
  }
  static bool has(bool condition) { return condition; }
};

template <typename T>
OrderedJson encode(const T& value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::round(value * 1000) / 1000;
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return printable(value);
  } else if constexpr (requires { value.has_value(); }) {
    return value ? encode(*value) : OrderedJson();
  } else if constexpr (requires { value.begin(); }) {
    OrderedJson list = OrderedJson::array();
    for (const auto& item : value) list.push_back(encode(item));
    return list;
  } else {
    Writer writer;
    json::fields(writer, value);
    return std::move(writer.out);
  }
}

}  // namespace

std::string status_json(const NodeState& state) {
  return encode(state).dump();
}

std::string kill_report_json(const KillReport& report) {
  return encode(report).dump();
}

std::string news_json(const DomainState& domain) {
  return OrderedJson{{"event", name_of(domain.news)}, {"domain", encode(domain)}}.dump();
}

std::string news_json(const KillReport& report, const ProcessState& victim) {
  return OrderedJson{{"event", "kill"}, {"report", report.id}, {"victim", encode(victim)}}.dump();
}

std::string diagnosis_json(const Diagnosis& diagnosis) {
  return encode(diagnosis).dump();
}

std::string summary_json(const JobSummary& job) {
  OrderedJson out = encode(job);
  for (const OrderedJson& ended : out["ended_processes"]) out["processes"].push_back(ended);
  return out.dump();
}

std::string job_status_json(const JobStatus& status) {
  return encode(status).dump();
}

std::string jobs_json(const std::vector<JobRecord>& jobs, std::optional<uint32_t> only_user) {
  std::string list;
  for (const JobRecord& job : jobs) {
    if (!only_user || job.uid == only_user) list += (list.empty() ? "" : ",") + encode(job).dump();
  }
  return "[" + list + "]";
}

std::string blame_json(const std::optional<Blame>& blame, const std::vector<Holder>& holders) {
  OrderedJson out{{"schema", kJsonSchema}};
  out.update(encode(blame.value_or(Blame())));
  out["holders"] = encode(holders);
  return out.dump();
}

std::string findings_json(const std::vector<Finding>& findings) {
  return OrderedJson{{"schema", kJsonSchema}, {"findings", encode(findings)}}.dump();
}

}  // namespace oomcast
