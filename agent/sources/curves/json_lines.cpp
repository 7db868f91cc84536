// One JSON object for each row: W&B's events and history, and Ray's result.json.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "agent/base/text.h"
#include "agent/sources/curves/readers.h"

namespace oomcast::curves {
namespace {

using Json = nlohmann::json;

// Python's json module writes NaN and Infinity, which JSON lacks. They become null.
std::string without_python_floats(std::string_view text) {
  std::string out;
  size_t copied = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++i;
    if (in_string || (c != 'N' && c != 'I' && c != '-')) continue;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!text.substr(i).starts_with(word)) continue;
      out.append(text.substr(copied, i - copied)).append("null");
      copied = i + word.size();
      i = copied - 1;
      break;
    }
  }
  return out.append(text.substr(copied));
}

// Puts the numbers and strings of each outermost object into a row. Nested keys are joined with
// "/", as in Ray's progress.csv. Arrays within an object are passed over.
class Flattener : public Json::json_sax_t {
 public:
  // With a `parent`, the object is a cell of that name in a row that the caller ends.
  explicit Flattener(Table& table, std::string_view parent = {}) : table_(table), parent_(parent) {}

  // `line` is the position of the rows in `text`. If it is 0, they are counted.
  bool parse(std::string_view text, size_t line) {
    line_ = line;
    return Json::sax_parse(without_python_floats(text), this);
  }

  [[nodiscard]] size_t rows() const { return rows_; }

  bool null() override { return cell(""); }
  bool boolean(bool) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool number_integer(number_integer_t value) override { return cell(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return cell(std::to_string(value)); }
  bool number_float(number_float_t, const string_t& text) override { return cell(text); }
  bool string(string_t& text) override { return cell(text); }
  bool parse_error(size_t, const std::string&, const Json::exception&) override { return false; }

  bool start_array(size_t) override {
    if (!starts_.empty()) ++arrays_;
    return true;
  }
  bool end_array() override {
    if (!starts_.empty()) --arrays_;
    return true;
  }
  bool start_object(size_t) override {
    if (starts_.empty()) name_ = parent_;
    if (!name_.empty()) name_ += parent_.empty() ? '/' : '.';
    starts_.push_back(name_.size());
    return true;
  }
  bool key(string_t& key) override {
    name_.resize(starts_.back());
    name_ += key;
    return true;
  }
  bool end_object() override {
    starts_.pop_back();
    if (!starts_.empty() || !parent_.empty()) return true;
    ++rows_;
    table_.end_row(line_ > 0 ? line_ : rows_);
    return true;
  }

 private:
  bool cell(const std::string& text) {
    constexpr size_t kLongestName = 512;
    if (!starts_.empty() && arrays_ == 0 && name_.size() <= kLongestName) table_.put(name_, text);
    return true;
  }

  Table& table_;
  std::string_view parent_;
  std::string name_;
  std::vector<size_t> starts_;  // where the keys of each open object begin in `name_`
  size_t arrays_ = 0;
  size_t line_ = 0;
  size_t rows_ = 0;
};

}  // namespace

void put_json_members(std::string_view name, std::string_view object, Table& table) {
  if (!name.empty()) Flattener(table, name).parse(object, 0);
}

Result<> read_json(std::string_view text, Table& table) {
  Flattener flattener(table);
  if (trim(text).starts_with('[')) {
    table.format = "JSON";
    table.position_name = "record";
    table.ends_mid_line = false;
    if (flattener.parse(text, 0)) return {};
    return fail(fmt::format("the JSON is invalid after record {}", flattener.rows()),
                "mend it there, or export it again");
  }
  table.format = "JSON lines";
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (line.empty() || flattener.parse(line, number)) continue;
    table.cut_off = text.empty() && table.ends_mid_line && flattener.rows() > 0;
    if (table.cut_off) break;
    return fail(fmt::format("line {} is not a whole JSON object", number),
                "remove the line, or put each object on one line, as `jq -c .` does");
  }
  return {};
}

}  // namespace oomcast::curves
