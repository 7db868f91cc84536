#include "exporters/output_kinds.h"

#include <algorithm>

#include "agent/base/text.h"

namespace oomcast {
namespace {

// A summary starts as the status object does, and ends with `run`. It is one line.
bool is_summary(std::string_view text) {
  return text.starts_with(R"({"schema":1,"source":")") &&
         (text.ends_with('\n') ? text.find('\n') == text.size() - 1 &&
                                     has_substring(text, R"("run":{"exit_status":)")
                               : !has_substring(text, "\n"));
}

bool is_folded(std::string_view text) {
  const auto lines = split(text.substr(0, text.rfind('\n')), '\n');
  return !lines.empty() && std::ranges::all_of(lines, [](std::string_view line) {
    return (line.starts_with("new;") || line.starts_with("copied;") ||
            line.starts_with("shared;")) &&
           parse_number<int64_t>(line.substr(line.rfind(' ') + 1));
  });
}

bool is_page(std::string_view text) {
  const std::string_view head = text.substr(0, text.find("<style>"));
  return head.starts_with("<!doctype html>\n") && head.ends_with(" · oomcast</title>\n");
}

}  // namespace

const OutputKind kSummaryFile{"a summary", is_summary};
const OutputKind kFoldedFile{"a file of stacks", is_folded};
const OutputKind kPageFile{"a page", is_page};

}  // namespace oomcast
