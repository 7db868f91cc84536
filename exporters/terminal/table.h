// Columns that give way, the least important first, as the terminal narrows.
#pragma once

#include <string>
#include <vector>

#include "exporters/terminal/line.h"

namespace oomcast::terminal {

struct Column {
  std::string title;
  size_t least = 0;    // cells; the first column may be clipped to this, and the others not at all
  int importance = 0;  // the first column always stays
  bool right = false;
};

// A cell for each column, or a single one that spans them all.
using Row = std::vector<Line>;

// The titles, then a line for each row. A column that is empty in all rows is left out.
std::vector<Line> tabulate(const std::vector<Column>& columns, const std::vector<Row>& rows,
                           size_t width);

}  // namespace oomcast::terminal
