#include "exporters/json/for_user.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "agent/base/text.h"
#include "exporters/json/json.h"

namespace oomcast {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr std::array kPlacement{"namespace", "pod", "container", "hpc_job", "hpc_step"};

OrderedJson workload_of(const OrderedJson& object) {
  OrderedJson workload = OrderedJson::array({object.at("workload")});
  for (const char* key : kPlacement) workload.push_back(object.at(key));
  return workload;
}

// Stored reports exist only as JSON, so the status is cut down in that form too.
class Filter {
 public:
  // `document` lists the user's processes under "processes".
  Filter(const OrderedJson& document, uint32_t uid) : uid_(uid) {
    for (const OrderedJson& process : document.at("processes")) {
      if (!is_foreign(process)) own_workloads_.insert(workload_of(process));
    }
  }

  [[nodiscard]] bool is_foreign(const OrderedJson& process) const {
    return process.is_object() && process.value("uid", OrderedJson()) != uid_;
  }

  // Returns whether there were any.
  bool remove_foreign(OrderedJson& processes) const {
    return std::erase_if(processes.get_ref<OrderedJson::array_t&>(),
                         [&](const OrderedJson& process) { return is_foreign(process); }) > 0;
  }

  // Returns whether its diagnosis is about the user's jobs, and so stays.
  bool cut_domain(OrderedJson& domain) const {
    const bool is_shared = remove_foreign_workloads(domain);
    if (domain.contains("at_risk")) {
      std::erase_if(
          domain["at_risk"].get_ref<OrderedJson::array_t&>(),
          [&](const OrderedJson& one) { return !own_workloads_.contains(workload_of(one)); });
    }
    OrderedJson& forecast = domain.at("forecast");
    if (is_foreign(forecast.at("victim"))) forecast["victim"] = forecast["victim_pid"] = nullptr;
    OrderedJson& diagnosis = domain.at("diagnosis");
    remove_foreign(diagnosis.at("top_growers"));
    const OrderedJson& culprit = diagnosis.at("culprit");
    if (!remove_foreign(diagnosis.at("holders")) &&
        (culprit.is_null() ? !is_shared : !is_foreign(culprit)))
      return true;
    Diagnosis withheld{.cause = is_foreign(culprit) ? Cause::neighbour : Cause::unknown,
                       .evidence = {{.text = "Other users' processes share this limit, and only "
                                             "root is shown what they do."}}};
    if (diagnosis.at("cause") == name_of(Cause::none)) withheld = {};
    diagnosis = OrderedJson::parse(diagnosis_json(withheld));
    return false;
  }

 private:
  // Two users can have workloads of one name, so each of the user's own accounts for one entry.
  bool remove_foreign_workloads(OrderedJson& domain) const {
    std::multiset<OrderedJson> own_names;
    for (const OrderedJson& workload : own_workloads_) own_names.insert(workload.front());
    auto& names = domain.at("workloads").get_ref<OrderedJson::array_t&>();
    if (std::erase_if(names, [&](const OrderedJson& name) { return !own_names.extract(name); }) ==
        0)
      return false;
    if (names.empty()) {
      for (const char* key : kPlacement) domain[key] = nullptr;
    }
    return true;
  }

  uint32_t uid_;
  std::set<OrderedJson> own_workloads_;
};

}  // namespace

std::string status_for_user(const NodeState& state, uint32_t uid) {
  NodeState own{.time_ns = state.time_ns, .unix_ns = state.unix_ns, .health = state.health};
  const auto is_own = [&](const ProcessState& process) { return process.sample.uid == uid; };
  std::ranges::copy_if(state.processes, std::back_inserter(own.processes), is_own);
  std::ranges::copy_if(state.ended, std::back_inserter(own.ended), is_own);
  std::ranges::copy_if(state.domains, std::back_inserter(own.domains), [&](auto& domain) {
    return domain.sample.is().whole_node || std::ranges::any_of(own.processes, [&](auto& p) {
             return contains(domain.sample, p.sample);
           });
  });
  OrderedJson status = OrderedJson::parse(status_json(own));
  const Filter filter(status, uid);
  for (OrderedJson& domain : status.at("domains")) filter.cut_domain(domain);
  return status.dump();
}

// A report that lacks a field is from before processes had a uid, or was edited. Root alone gets
// it.
std::string kill_report_for_user(std::string_view report, uint32_t uid) try {
  if (!has_substring(report, "\"uid\":" + std::to_string(uid) + ",")) return "";
  OrderedJson kill = OrderedJson::parse(report);
  if (kill.at("victim").at("uid") != uid) return "";
  const Filter filter(kill, uid);
  filter.remove_foreign(kill.at("victims"));
  filter.remove_foreign(kill.at("processes"));
  if (OrderedJson& domain = kill.at("domain"); !domain.is_null() && !filter.cut_domain(domain)) {
    kill["culprit"] = nullptr;
    kill["holders"] = OrderedJson::array();
    kill.erase("blame");
    kill.erase("stacks");
  }
  return kill.dump();
} catch (const OrderedJson::exception&) {
  return "";
}

}  // namespace oomcast
