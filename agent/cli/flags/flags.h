// Subcommands and their flags as plain data, from which the parser, the config file, the shell
// completions and the man page are all made.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <regex>
#include <span>
#include <string>
#include <vector>

#include "agent/base/error.h"

namespace oomcast {

inline constexpr int kBadUsage = 2;  // the exit status

struct Flag {
  std::string name;   // "--listen"; without dashes, a required argument
  std::string value;  // "HOST:PORT"; empty for a switch
  std::string help;
  std::function<Result<>(const std::string&)> take;  // stores the text, or says what is wrong
  std::string initial;                               // the default, for the help
  std::vector<std::string> choices;                  // for completion
  std::string excludes;  // an earlier flag that cannot be given with this one
  bool repeats = false;
  std::string short_name;  // "-o"

  [[nodiscard]] bool is_argument() const { return !name.starts_with('-'); }
};

struct Subcommand {
  std::string name;
  std::string summary;
  std::string notes;  // follow the flags in the help
  std::vector<Flag> flags;
  // Gets the words after `--` and returns the exit status.
  std::function<Result<int>(std::span<const std::string>)> run;
  bool reads_config = false;
  bool wraps_command = false;  // it needs `-- CMD...`
};

Flag switch_flag(std::string name, bool& value, std::string help);
// A FILE or DIR can start with ~.
Flag text_flag(std::string name, std::string kind, std::string& value, std::string help);
Flag count_flag(std::string name, size_t& value, std::string help);
Flag size_flag(std::string name, int64_t& bytes, std::string help);  // 1M at least
Flag duration_flag(std::string name, std::chrono::nanoseconds& value, std::string_view least,
                   std::string_view most, std::string help);

// `take` gets the file's content, without a byte-order mark or white space around it.
Flag secret_file_flag(std::string name, std::function<Result<>(const std::string&)> take,
                      std::string help);
// The same, for a bearer token.
Flag token_file_flag(std::string& token, std::string help);
// The same, for certificates or a key.
Flag pem_flag(std::string name, std::string& pem, std::string help);

Flag regex_flag(std::string name, std::optional<std::regex>& value, std::string help);

Flag excluding(std::string earlier, Flag flag);
Flag with_short_name(std::string short_name, Flag flag);

// `take` gets the index of the choice.
Flag choice_flag(std::string name, std::vector<std::string> choices, size_t initial,
                 std::function<void(size_t)> take, std::string help);

// For an enum or a bool whose values are in the order of `choices`.
template <typename T>
Flag choice_flag(std::string name, std::vector<std::string> choices, T& value, std::string help) {
  return choice_flag(
      std::move(name), std::move(choices), static_cast<size_t>(value),
      [&value](size_t index) { value = static_cast<T>(index); }, std::move(help));
}

// Runs the command that the words of the command line choose, and returns the exit status.
int parse_and_run(const std::vector<Subcommand>& commands, std::vector<std::string> words);

}  // namespace oomcast
