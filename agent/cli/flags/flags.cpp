#include "agent/cli/flags/flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/base/units.h"

namespace oomcast {
namespace {

// The word that a choice is listed under, if `text` is another way to say it.
std::string usual_word(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kSame{{{"warn", "warning"},
                                                                                {"true", "on"},
                                                                                {"yes", "on"},
                                                                                {"1", "on"},
                                                                                {"false", "off"},
                                                                                {"no", "off"},
                                                                                {"0", "off"}}};
  std::string word = lower_case(trim(text));
  const auto* same = std::ranges::find(kSame, word, [](const auto& pair) { return pair.first; });
  return same == kSame.end() ? word : std::string(same->second);
}

// A shell expands neither a config file nor --flag=~/name.
Result<std::string> expand_home(const std::string& path) {
  const std::string first = path.substr(0, path.find('/'));
  const char* home = std::getenv("HOME");
  if (first == "~" || first == "$HOME" || first == "${HOME}") {
    if (home != nullptr && *home != 0) return home + path.substr(first.size());
    return fail("'" + path + "' needs HOME, which is not set", "write the full path");
  }
  if (first != path && (first.starts_with('~') || first.starts_with('$'))) {
    return fail("'" + first + "' is not expanded",
                "write the full path, or put ./ before a folder that really has this name");
  }
  return path;
}

}  // namespace

Flag switch_flag(std::string name, bool& value, std::string help) {
  const auto take = [&value](const std::string& text) -> Result<> {
    const std::string word = usual_word(text);
    if (word != "on" && word != "off")
      return fail("'" + text + "' is neither true nor false", "write one of the two");
    value = word == "on";
    return {};
  };
  return {std::move(name), "", std::move(help), take};
}

Flag text_flag(std::string name, std::string kind, std::string& value, std::string help) {
  const auto take = [&value, is_path = kind == "FILE" || kind == "DIR"](const std::string& text) {
    return (is_path ? expand_home(text) : text).map([&](const std::string& all) { value = all; });
  };
  return {std::move(name), std::move(kind), std::move(help), take, value};
}

Flag count_flag(std::string name, size_t& value, std::string help) {
  const auto take = [&value](const std::string& text) -> Result<> {
    const auto parsed = parse_number<size_t>(trim(text));
    if (!parsed || *parsed < 1 || *parsed > 4'000'000) {
      return fail("'" + text + "' is not a usable count", "give a whole number from 1 to 4000000");
    }
    value = *parsed;
    return {};
  };
  return {std::move(name), "N", std::move(help), take, value > 0 ? std::to_string(value) : ""};
}

Flag size_flag(std::string name, int64_t& bytes, std::string help) {
  const auto take = [&bytes](const std::string& text) {
    return parse_size(text).and_then([&](int64_t given) -> Result<> {
      if (static_cast<double>(given) < kMiB) return fail(text + " is too small", "give 1M or more");
      bytes = given;
      return {};
    });
  };
  return {std::move(name), "SIZE", std::move(help), take};
}

Flag duration_flag(std::string name, std::chrono::nanoseconds& value, std::string_view least,
                   std::string_view most, std::string help) {
  const auto take = [=, &value](const std::string& text) -> Result<> {
    const auto parsed = parse_duration(text);
    if (!parsed) return tl::unexpected(parsed.error());
    if (*parsed < *parse_duration(least) || *parsed > *parse_duration(most)) {
      return fail(text + " is out of range", fmt::format("choose from {} to {}", least, most));
    }
    value = *parsed;
    return {};
  };
  const double seconds = to_seconds(value.count());
  const std::string initial =
      seconds >= 3600 ? fmt::format("{}h", seconds / 3600) : fmt::format("{}s", seconds);
  return {std::move(name), "DURATION", std::move(help), take, seconds > 0 ? initial : ""};
}

Flag secret_file_flag(std::string name, std::function<Result<>(const std::string&)> take,
                      std::string help) {
  const auto read = [take = std::move(take)](const std::string& path) -> Result<> {
    constexpr size_t kLongest = size_t{256} << 10;
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    if (has_substring(path, "://")) return fail("this is a URL", "give the path of a file");
    auto text = expand_home(path).and_then([&](auto all) { return read_file(all, kLongest); });
    if (!text) return tl::unexpected(text.error());
    if (text->starts_with(kByteOrderMark)) text->erase(0, kByteOrderMark.size());
    if (trim(*text).empty()) return fail(path + " is empty");
    if (text->size() == kLongest) return fail(path + " is too long");
    if (text->find('\0') != std::string::npos)
      return fail(path + " is not plain text", "save it as UTF-8");
    if (const auto taken = take(std::string(trim(*text))); !taken)
      return fail_in(path, taken.error());
    return {};
  };
  return {std::move(name), "FILE", std::move(help), read};
}

Flag token_file_flag(std::string& token, std::string help) {
  const auto take = [&token](const std::string& text) -> Result<> {
    if (has_substring(text, " ") || printable(text) != text)
      return fail("it has more than one word or line", "put only the token there");
    token = text;
    return {};
  };
  return secret_file_flag("--token-file", take, std::move(help));
}

Flag pem_flag(std::string name, std::string& pem, std::string help) {
  const auto take = [&pem](const std::string& text) -> Result<> {
    if (!has_substring(text, "-----BEGIN "))
      return fail("it is not PEM", "convert it with openssl");
    pem = text + "\n";
    return {};
  };
  return secret_file_flag(std::move(name), take, std::move(help));
}

Flag regex_flag(std::string name, std::optional<std::regex>& value, std::string help) {
  const auto take = [&value](const std::string& text) -> Result<> {
    try {
      if (!text.empty()) value.emplace(text);
      return {};
    } catch (const std::regex_error& error) {
      return fail(fmt::format("'{}' is not a regular expression ({})", text, error.what()),
                  "put a backslash before any of .*+?()[]{}| that is meant literally");
    }
  };
  return {std::move(name), "REGEX", std::move(help), take};
}

Flag excluding(std::string earlier, Flag flag) {
  flag.excludes = std::move(earlier);
  return flag;
}

Flag with_short_name(std::string short_name, Flag flag) {
  flag.short_name = std::move(short_name);
  return flag;
}

Flag choice_flag(std::string name, std::vector<std::string> choices, size_t initial,
                 std::function<void(size_t)> take, std::string help) {
  const auto choose = [choices, take = std::move(take)](const std::string& text) -> Result<> {
    const auto found = std::ranges::find(choices, usual_word(text));
    if (found == choices.end()) {
      return fail("'" + text + "' is not a choice",
                  fmt::format("choose from {}", fmt::join(choices, ", ")));
    }
    take(static_cast<size_t>(found - choices.begin()));
    return {};
  };
  Flag flag{std::move(name), fmt::format("{}", fmt::join(choices, "|")), std::move(help), choose,
            choices.at(initial)};
  flag.choices = std::move(choices);
  return flag;
}

}  // namespace oomcast
