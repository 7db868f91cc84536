#include "exporters/terminal/line.h"

#include <fmt/core.h>
#include <langinfo.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdlib>
#include <cwchar>

#include "agent/base/text.h"

namespace oomcast::terminal {
namespace {

constexpr std::array kToneCodes{"", "1", "2", "33", "1;31"};

bool environment_names_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const char* found = std::getenv(name);
    const std::string_view value = found != nullptr ? found : "";
    if (!value.empty()) return value.ends_with("UTF-8") || value.ends_with("utf8");
  }
  return false;
}

}  // namespace

void adopt_locale() {
  // ssh passes on the name of a locale that the node often lacks.
  if (std::setlocale(LC_CTYPE, "") == nullptr && environment_names_utf8()) {
    std::setlocale(LC_CTYPE, "C.UTF-8");
  }
  if (!has_unicode()) std::setlocale(LC_CTYPE, "C");
}

bool has_unicode() {
  return std::string_view(nl_langinfo(CODESET)) == "UTF-8";
}

Line& Line::add(std::string_view text, Tone tone) {
  const std::string safe = printable(text);
  for (std::string_view rest = safe; !rest.empty();) {
    size_t length = 1;
    int cells = 1;
    if (static_cast<unsigned char>(rest[0]) >= 0x80) {
      wchar_t character = 0;
      std::mbstate_t state{};
      const size_t read = std::mbrtowc(&character, rest.data(), rest.size(), &state);
      const bool decoded = read > 1 && read <= rest.size();
      cells = decoded ? wcwidth(character) : -1;
      if (cells >= 0) length = read;
    }
    if (cells < 0) {
      add(fmt::format("\\x{:02x}", static_cast<unsigned char>(rest[0])), tone);
    } else {
      glyphs_.push_back({std::string(rest.substr(0, length)), static_cast<uint8_t>(cells), tone});
      width_ += static_cast<size_t>(cells);
    }
    rest.remove_prefix(length);
  }
  return *this;
}

Line& Line::add(const Line& other) {
  append(other, 0, other.glyphs_.size());
  return *this;
}

Line& Line::pad_to(size_t cells) {
  for (; width_ < cells; ++width_) glyphs_.push_back({" "});
  return *this;
}

void Line::append(const Line& from, size_t begin, size_t end) {
  for (size_t i = begin; i < end; ++i) width_ += glyphs_.emplace_back(from.glyphs_[i]).width;
}

size_t Line::fit(size_t begin, size_t cells) const {
  size_t end = begin;
  for (; end < glyphs_.size() && glyphs_[end].width <= cells; ++end) cells -= glyphs_[end].width;
  return end;
}

Line Line::clipped(size_t cells, size_t tail) const {
  if (width_ <= cells) return *this;
  const std::string_view dots = has_unicode() ? "…" : "..";
  const size_t dots_width = Line(dots).width();
  Line out;
  if (cells <= dots_width) return out;
  cells -= dots_width;
  tail = std::min(tail, cells);
  const size_t cut = fit(0, cells - tail);
  size_t resume = glyphs_.size();
  while (tail > 0 && glyphs_[resume - 1].width <= tail) tail -= glyphs_[--resume].width;
  out.append(*this, 0, cut);
  out.add(dots, glyphs_[cut].tone);
  out.append(*this, resume, glyphs_.size());
  return out;
}

std::vector<Line> Line::wrapped(size_t cells, size_t indent) const {
  if (indent > cells / 3) indent = 0;
  const auto is_space = [&](size_t i) { return i < glyphs_.size() && glyphs_[i].bytes == " "; };
  std::vector<Line> lines;
  for (size_t begin = 0; begin < glyphs_.size();) {
    const size_t margin = lines.empty() ? 0 : indent;
    size_t end = std::max(fit(begin, cells - margin), begin + 1);
    if (end < glyphs_.size()) {
      // A break inside the first line's label would leave the label alone on its line.
      const size_t earliest = begin + indent - margin;
      size_t space = end;
      while (space > earliest && !is_space(space)) --space;
      if (space > earliest) end = space;
    }
    lines.emplace_back().pad_to(margin).append(*this, begin, end);
    for (begin = end; is_space(begin);) ++begin;
  }
  return lines;
}

std::string Line::text(bool colour) const {
  size_t end = glyphs_.size();
  while (end > 0 && glyphs_[end - 1].bytes == " ") --end;
  std::string out;
  Tone tone = Tone::plain;
  for (size_t i = 0; i < end; ++i) {
    if (colour && glyphs_[i].tone != tone) {
      tone = glyphs_[i].tone;
      out += fmt::format("\x1b[0{}{}m", tone == Tone::plain ? "" : ";",
                         kToneCodes.at(static_cast<size_t>(tone)));
    }
    out += glyphs_[i].bytes;
  }
  return tone == Tone::plain ? out : out + "\x1b[0m";
}

}  // namespace oomcast::terminal
