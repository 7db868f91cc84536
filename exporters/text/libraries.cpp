#include "exporters/text/libraries.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <array>

#include "agent/base/text.h"

namespace oomcast {
namespace {

// The patterns are those of the shell.
struct KnownHolder {
  Keeping keeping = Keeping::container;
  const char* name = "*";
  const char* type = "*";
  // Other code has such names too. So only an attribute is recognised, and only if its tensors keep
  // no graphs, which is the surer finding.
  bool is_common_name = false;
  // {name} is the holder's name, and {owner} the part of the matching name before its last dot.
  const char* remedy = "";
};

// torchmetrics gives the same names to the state of each metric that keeps every sample.
constexpr const char* kResetMetric =
    "If {owner} is a torchmetrics metric, it keeps every prediction: call its reset() after each "
    "epoch's compute(). Otherwise clear the list once it has been used.";

// The first row that matches counts. No remedy may drop what still waits to be consumed.
constexpr std::array kKnownHolders{
    KnownHolder{
        .name = "*Gcf.figs",
        .remedy =
            "pyplot keeps every figure until it is closed: call plt.close(fig) after saving it."},
    KnownHolder{.type = "_tee",
                .remedy = "itertools.tee keeps every item that {name} has not yet read: make a new "
                          "iterator when it is needed, in place of that copy."},
    KnownHolder{
        .name = "*_hooks*",  // of PyTorch's modules and tensors
        .remedy =
            "Register each hook once, or call remove() on the handle that registering returns."},
    KnownHolder{.name = "*.preds", .is_common_name = true, .remedy = kResetMetric},
    KnownHolder{.name = "*.target", .is_common_name = true, .remedy = kResetMetric},
    KnownHolder{.keeping = Keeping::queue,
                .name = "*_work_queue*",  // of concurrent.futures
                .remedy = "{name} is filled faster than it is emptied: wait for earlier futures "
                          "before submitting more."},
    KnownHolder{.keeping = Keeping::queue,
                .type = "IMap*",
                .remedy = "{name} is filled faster than it is emptied: Pool.imap reads all its "
                          "input without waiting for you. Give it one slice of the input at a "
                          "time, with itertools.islice, and take each slice's results before the "
                          "next."},
    KnownHolder{.keeping = Keeping::lru_cache,
                .remedy = "The cache of {name} keeps its arguments and results: give lru_cache a "
                          "small maxsize, or remove it."},
    KnownHolder{.keeping = Keeping::cycle,
                .remedy =
                    "itertools.cycle keeps every item of its first pass: replace it with "
                    "`while True: yield from iterable`. That needs an iterable that can "
                    "start again, such as a DataLoader; make a generator anew for each pass."},
    KnownHolder{.keeping = Keeping::array,
                .name = "EvalLoopContainer.*",  // of Transformers
                .remedy = "The Trainer keeps every batch's logits for compute_metrics: keep less "
                          "of each with preprocess_logits_for_metrics."}};

bool fits_pattern(const char* pattern, const std::string& text) {
  return fnmatch(pattern, text.c_str(), 0) == 0;
}

}  // namespace

std::optional<std::string> library_remedy(const HeldObjects& held) {
  for (const KnownHolder& known : kKnownHolders) {
    if (known.keeping != held.keeping || !fits_pattern(known.type, held.type) ||
        (known.is_common_name && (held.scope != Scope::attribute || held.graphs)))
      continue;
    // A sum of siblings has several names.
    for (const std::string_view part : split(held.name, '+')) {
      const std::string name(trim(part));
      if (fits_pattern(known.name, name))
        return fmt::format(fmt::runtime(known.remedy), fmt::arg("name", held.name),
                           fmt::arg("owner", name.substr(0, name.rfind('.'))));
    }
  }
  return std::nullopt;
}

}  // namespace oomcast
