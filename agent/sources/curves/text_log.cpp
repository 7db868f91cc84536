// A training log as text. Each line is a row: a timestamp, and figures that follow their names, as
// in "2026-03-01 10:00:30 - INFO - step 30 | RAM: 0.34 GB".
#include <fmt/core.h>

#include <cctype>

#include "agent/base/text.h"
#include "agent/sources/curves/names.h"
#include "agent/sources/curves/readers.h"

namespace oomcast::curves {
namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_letter(char c) {
  return std::isalpha(static_cast<unsigned char>(c)) != 0;
}

// In `shape`, '0' stands for a digit, and '?' for any character.
bool starts_like(std::string_view text, std::string_view shape) {
  return text.size() >= shape.size() &&
         std::equal(shape.begin(), shape.end(), text.begin(), [](char wanted, char c) {
           return wanted == '0' ? is_digit(c) : wanted == '?' || wanted == c;
         });
}

// Where the digits from `at` on end, with the points and commas between them.
size_t end_of_number(std::string_view text, size_t at) {
  while (at < text.size() && (is_digit(text[at]) || starts_like(text.substr(at), ".0") ||
                              starts_like(text.substr(at), ",0")))
    ++at;
  return at;
}

// The word at the start of `text`, with one space that stands before it.
std::string_view next_word(std::string_view text) {
  size_t end = text.starts_with(' ') ? 1 : 0;
  if (text.substr(end).starts_with('%')) return text.substr(0, end + 1);
  while (end < text.size() && is_letter(text[end])) ++end;
  return text.substr(0, end);
}

std::string without_colours(std::string_view line) {
  std::string plain;
  for (size_t at = 0; (at = line.find("\x1b[")) != std::string_view::npos;) {
    plain += line.substr(0, at);
    line.remove_prefix(std::min(line.find_first_not_of("0123456789;", at + 2), line.size() - 1) +
                       1);
  }
  return plain.append(line);
}

class LineReader {
 public:
  explicit LineReader(Table& table) : table_(table) {}

  void read(std::string_view line) {
    rest_ = line;
    name_.clear();
    is_after_gpu_ = false;
    // `srun --label` puts the rank before each line.
    if (const size_t end = end_of_number(line, 0); end > 0 && line.substr(end).starts_with(": "))
      table_.put("task", take(end));
    while (!rest_.empty()) {
      if (is_digit(rest_[0]) || starts_like(rest_, "-0") || starts_like(rest_, "+0")) {
        if (read_timestamp() || !read_figure()) name_.clear();
      } else if (is_letter(rest_[0]) || rest_[0] == '%') {
        read_word();
      } else {
        if (ends_name()) name_.clear();
        take(1);
      }
    }
  }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // "[RAM] 3 GB" and "RAM - 3 GB" keep their name. "[train] RAM 3 GB" begins one.
  [[nodiscard]] bool ends_name() const {
    if (rest_[0] == ']')
      return !has_word(name_.substr(name_.rfind(' ') + 1), "ram rss mem memory mb mib gb gib") ||
             has_substring(name_, "_");
    return has_substring("|,;.-{}", rest_.substr(0, 1)) && !starts_like(rest_, "- 0");
  }

  std::string_view take_word() {
    size_t end = 1;
    const auto is_inner = [&](size_t i) {
      return i < rest_.size() && (is_letter(rest_[i]) || is_digit(rest_[i]) || rest_[i] == '_');
    };
    while (is_inner(end) || (is_inner(end + 1) && has_substring("/.-", rest_.substr(end, 1))))
      ++end;
    return take(end);
  }

  void read_word() {
    constexpr size_t kLongestName = 60;
    const std::string_view word = take_word();
    is_after_gpu_ = is_after_gpu_ || names_gpu(word);
    const size_t digit = word.find_first_of("0123456789");
    const std::string_view stem = word.substr(0, digit);
    if (digit != std::string_view::npos && names_process(stem)) {  // "rank0"
      table_.put(words_of(stem).back(), word.substr(digit));
    } else if (const size_t value = rest_.find_first_not_of("=: ");
               names_process(word) && value < rest_.size() && is_letter(rest_[value]) &&
               (rest_.starts_with('=') || rest_.starts_with(": "))) {  // "host=a"
      take(value);
      table_.put(lower_case(word), take_word());
    } else if (digit == std::string_view::npos && !has_word(word, "debug info warning") &&
               name_.size() + word.size() < kLongestName) {
      name_.append(name_.empty() ? "" : " ").append(word);
      return;
    }
    name_.clear();
  }

  bool read_timestamp() {
    if (starts_like(rest_, "0000?00?00?00?00") && !is_digit(rest_[4]) && !is_digit(rest_[10])) {
      const bool has_seconds = starts_like(rest_.substr(16), "?00") && rest_[16] == rest_[13];
      size_t end = has_seconds ? end_of_number(rest_, 19) : 16;
      for (const std::string_view zone : {"Z", "+00:00", "-00:00", "+0000", "-0000"}) {
        if (starts_like(rest_.substr(end), zone)) end += zone.size();
      }
      table_.put("timestamp", take(end));
      return true;
    }
    const size_t end = end_of_number(rest_, 0);
    if (name_.empty() && starts_like(rest_, "0000000000") && rest_[0] == '1' &&
        !starts_like(rest_, "00000000000")) {
      table_.put("timestamp", take(end));
      return true;
    }
    // A progress bar's "[01:02:03<04:00:00]" and "eta 01:02:03" are durations.
    if (!starts_like(rest_, "00:00:00") || starts_like(rest_, "00:00:00<") ||
        has_word(name_, "eta left remaining time elapsed took"))
      return false;
    const std::string_view clock = take(end_of_number(rest_, 8));
    int hour = parse_number<int>(clock.substr(0, 2)).value_or(0);
    if (const std::string_view half = next_word(rest_); half == " AM" || half == " PM")
      hour = hour % 12 + (take(half.size()) == " PM" ? 12 : 0);
    const size_t column = table_.column(kTimeOfDay);
    if (column < table_.columns.size() && !table_.columns[column].cell) {
      if (hour + 12 < std::exchange(last_hour_, hour)) ++days_;
      table_.put(column, fmt::format("{}-{}{}", days_, hour, clock.substr(2, 6)));
    }
    return true;
  }

  // "0.34 GB", "3.2/16 GB" as "3.2 GB", "1:02:03" or "2m 22s".
  std::string take_figure() {
    size_t end = end_of_number(rest_, 1);
    for (const std::string_view exponent : {"e0", "e+0", "e-0"}) {
      if (starts_like(rest_.substr(end), exponent)) end = end_of_number(rest_, end + 2);
    }
    while (starts_like(rest_.substr(end), ":0") || starts_like(rest_.substr(end), "<0"))
      end = end_of_number(rest_, end + 1);
    std::string figure(take(end));
    for (const std::string_view slash : {"/0", " / 0"}) {
      if (starts_like(rest_, slash)) take(end_of_number(rest_, slash.size()));
    }
    const std::string_view word = next_word(rest_);
    const bool is_time = time_unit(word).has_value();
    if (word.starts_with(' ') && !is_time && !memory_unit(word)) return figure;
    figure += take(word.size());
    while (is_time && starts_like(rest_, " 0")) {
      end = end_of_number(rest_, 1);
      const std::string_view unit = next_word(rest_.substr(end));
      if (!time_unit(unit)) break;
      figure += take(end + unit.size());
    }
    if (rest_.starts_with("/s")) name_.clear();  // a rate
    return figure;
  }

  // Returns whether the name goes on to the next figure, as in "RAM after step 30: 3 GB".
  bool read_figure() {
    const std::string figure = take_figure();
    // A word after the figure belongs to it, as in "16 GB total", unless it names the next one.
    const std::string_view word = next_word(rest_);
    const std::string_view next =
        rest_.substr(std::min(rest_.find_first_not_of(" :=", word.size()), rest_.size()));
    if ((has_word(word, "total free available") && !starts_like(next, "0")) ||
        (has_word(word, "ram rss gpu vram") && has_substring(",;|)].", next.substr(0, 1))))
      name_ += take(word.size());
    if (name_.empty()) return false;
    const size_t space = name_.rfind(' ') + 1;
    const std::string last = lower_case(name_.substr(space));
    if (parse_number<uint64_t>(figure) &&
        (names_process(last) || (space > 0 && names_counter(last) && !is_memory_name(last)))) {
      table_.put(last, figure);
      name_.erase(space);
      return starts_like(rest_, ": 0") || starts_like(rest_, "): 0");
    }
    // In "GPU 0: 95%, memory: 3 GB", the memory is the GPU's.
    if (is_after_gpu_ && is_memory_name(name_) && !names_host(name_)) name_.insert(0, "GPU ");
    if (figure.ends_with('%') && !name_.ends_with('%')) name_ += " %";
    table_.put(trim(name_), figure);
    return false;
  }

  Table& table_;
  std::string_view rest_;
  std::string name_;  // the words since the last figure or separator
  bool is_after_gpu_ = false;
  int last_hour_ = 0;
  int days_ = 0;
};

}  // namespace

void read_text_log(std::string_view text, Table& table) {
  table.format = "text log";
  table.is_mixed = true;
  LineReader reader(table);
  bool is_stylegan = false;
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string line = without_colours(take_line(text));
    is_stylegan = is_stylegan || (line.starts_with("tick ") && has_substring(line, " kimg "));
    reader.read(line);
    table.end_row(number);
  }
  for (Column& column : table.columns) {
    column.is_passed_over = column.count < 2;  // a remark, such as the machine's size
    if (is_stylegan && column.name == "cpumem") column.unit = "GiB";
    if (column.name == kTimeOfDay)
      column.note = "The lines' dates are not read, so a pause of a day or more is not seen.";
  }
}

}  // namespace oomcast::curves
