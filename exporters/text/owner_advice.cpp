#include "exporters/text/owner_advice.h"

#include <algorithm>

#include "exporters/text/advice.h"
#include "exporters/text/holders.h"

namespace oomcast {

DomainState without_others(DomainState domain,
                           const std::function<bool(const ProcessRef&)>& is_foreign) {
  Diagnosis& diagnosis = domain.diagnosis;
  if (domain.forecast.victim && is_foreign(*domain.forecast.victim)) domain.forecast.victim.reset();
  const bool culprit_is_foreign = diagnosis.culprit && is_foreign(*diagnosis.culprit);
  if (culprit_is_foreign || std::ranges::any_of(diagnosis.holders, is_foreign, &Holder::process) ||
      (!diagnosis.culprit && domain.workloads.size() > 1 && is_within_jobs(diagnosis.cause))) {
    diagnosis = {.cause = culprit_is_foreign ? Cause::neighbour : Cause::unknown,
                 .evidence = {{.text = "Other jobs share this memory. The agent's log on the node "
                                       "says which of them grows."}}};
  }
  return domain;
}

OwnerAdvice advice_in(const DomainState& domain) {
  const Diagnosis& diagnosis = domain.diagnosis;
  OwnerAdvice advice{.fix = remedy_text(diagnosis)};
  if (!diagnosis.holders.empty()) advice.holder = holder_name(diagnosis.holders.front());
  if (domain.owner && domain.sample.is().memory)
    advice.ask_for = diagnosis.limit_needed ? diagnosis.limit_needed : diagnosis.limit_until_end;
  return advice;
}

OwnerAdvice advice_for(const Workload& workload, const DomainState& domain) {
  if (domain.owner) return advice_in(domain);
  const DomainState own = without_others(domain, [&](const ProcessRef& process) {
    return job_of(process.identity.workload) != job_of(workload);
  });
  OwnerAdvice advice = advice_in(own);
  if (own.diagnosis.cause == Cause::neighbour)
    advice.fix =
        "Another job fills memory that this one shares. Save your work, and tell the "
        "node's operators.";
  return advice;
}

}  // namespace oomcast
