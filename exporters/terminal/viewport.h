// The part of a page that fits the screen, and the keys that move it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "exporters/terminal/page.h"

namespace oomcast::terminal {

enum class Key : uint8_t { quit, up, down, page_up, page_down, home, end, workers, advice };

// Takes whole keys off the front of `typed`, and leaves an escape sequence that is still arriving.
std::vector<Key> take_keys(std::string& typed);

class Viewport {
 public:
  // Keys that do not scroll are ignored.
  void scroll(Key key);

  // Exactly `height` lines: the head, some of the body, and the keys.
  std::vector<Line> show(const Page& page, size_t width, size_t height);

 private:
  size_t top_ = 0;
  size_t last_top_ = 0;
  size_t stride_ = 1;
};

}  // namespace oomcast::terminal
