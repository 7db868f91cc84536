#include "agent/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>

#include "agent/base/text.h"

namespace oomcast::log {
namespace {

bool in_json = false;
size_t signature_width = 0;

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("oomcast", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  return instance;
}

spdlog::level::level_enum convert(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

}  // namespace

void set_level(Level level) {
  logger().set_level(convert(level));
}

void write_json() {
  in_json = true;
  logger().set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)",
                       spdlog::pattern_time_type::utc);
}

void sign_lines_with(const std::string& host) {
  std::string plain = printable(host);
  std::erase(plain, '%');
  logger().set_pattern("oomcast %H:%M:%S " + plain + ": %v");
  signature_width = std::string_view("oomcast 14:03:59 : ").size() + plain.size();
}

void write(Level level, std::string_view message, std::string_view fields) {
  if (!logger().should_log(convert(level))) return;
  std::string line = printable(message);
  if (in_json) {
    nlohmann::ordered_json object{{"message", line}};
    object.update(nlohmann::ordered_json::parse(fields));
    line = object.dump().substr(1);  // the pattern has the opening brace
  }
  logger().log(convert(level), spdlog::string_view_t(line));
}

void write_rows(std::string_view headline, const std::vector<Row>& rows) {
  constexpr size_t kIndent = 9;
  std::string text =
      wrapped(std::string(signature_width, ' '), printable(headline), 2).substr(signature_width);
  for (const auto& [label, words] : rows)
    text += wrapped(fmt::format("  {:<{}}", label, kIndent - 2), printable(words), kIndent);
  text.pop_back();
  std::fputc('\n', stderr);
  logger().log(spdlog::level::warn, spdlog::string_view_t(text));
}

void notice(std::string_view message) {
  fmt::print(stderr, "oomcast: {}\n", printable(message));
}

bool Recurring::check(const Result<>& outcome) {
  const std::string line = outcome ? "" : outcome.error().line();
  if (!outcome && line != last_) warning(line);
  last_ = line;
  return outcome.has_value();
}

}  // namespace oomcast::log
