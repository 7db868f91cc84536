// Text measured in terminal cells. All that reaches the terminal passes through a Line.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace oomcast::terminal {

enum class Tone : uint8_t { plain, strong, faint, warning, alarm };

// Takes the character set from the environment. Until then, and without UTF-8, all is ASCII.
void adopt_locale();
bool has_unicode();

class Line {
 public:
  Line() = default;
  explicit Line(std::string_view text, Tone tone = Tone::plain) { add(text, tone); }

  // Control characters, and what the locale cannot show, become \xNN.
  Line& add(std::string_view text, Tone tone = Tone::plain);
  Line& add(const Line& other);
  Line& pad_to(size_t cells);

  [[nodiscard]] size_t width() const { return width_; }

  // At most `cells` wide, with an ellipsis where text was cut: before its last `tail` cells.
  [[nodiscard]] Line clipped(size_t cells, size_t tail = 0) const;

  // Broken at spaces where it can be. Lines after the first are indented.
  [[nodiscard]] std::vector<Line> wrapped(size_t cells, size_t indent) const;

  [[nodiscard]] std::string text(bool colour) const;

 private:
  struct Glyph {
    std::string bytes;
    uint8_t width = 1;
    Tone tone = Tone::plain;
  };

  void append(const Line& from, size_t begin, size_t end);
  // The end of the longest run from `begin` that fits.
  [[nodiscard]] size_t fit(size_t begin, size_t cells) const;

  std::vector<Glyph> glyphs_;
  size_t width_ = 0;
};

}  // namespace oomcast::terminal
