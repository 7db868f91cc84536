// Takes a census of a process for each line of input, which has the process's memory and the most
// that the census may take. It prints the holders, their remedies and the largest containers as
// JSON. With SEEDS, it takes damaged censuses instead, and prints how many of them found an object.
// Usage: take_census PID [SEEDS]
#include <fmt/core.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "agent/analysis/findings/holders.h"
#include "agent/analysis/findings/native_holders.h"
#include "agent/sources/python/heap/census_taker.h"
#include "damaged_census.h"
#include "exporters/json/json.h"
#include "exporters/text/holders.h"
#include "exporters/text/native.h"

namespace oomcast {
namespace {

void follow(int32_t pid) {
  CensusTaker taker(pid, open_process_memory);
  int64_t time_ns = 0;
  for (int64_t bytes = 0, allowed = 0; std::cin >> bytes >> allowed;) {
    allowed = std::min(allowed, kMostCensusBytes);
    time_ns += 1'000'000'000;
    if (taker.will_search()) taker.take(time_ns, bytes, allowed, true);
    const Census census = taker.take(time_ns, bytes, allowed, false).value_or(Census());
    const auto holders = likeliest_holders(rank_holders(census, {.pid = pid}, 0, 0));
    auto answer = nlohmann::json::parse(blame_json(std::nullopt, holders));
    for (size_t i = 0; i < holders.size(); ++i)
      answer["holders"][i]["remedy"] = holder_remedy(holders[i], false, true);
    answer["unowned"] = unowned_sentence(unowned_memory(census));
    for (const HeapSeries& series : census.largest) answer["largest"] += series.objects.name;
    std::cout << answer << '\n' << std::flush;
  }
}

void damage(int32_t pid, unsigned seeds) {
  size_t found = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    std::mt19937 random(seed);
    std::string instructions(size_t{8} << seed % 12, 0);
    for (char& byte : instructions) byte = static_cast<char>(random());
    found += take_damaged_censuses(pid, instructions) ? 1 : 0;
  }
  fmt::print("{}\n", found);
}

}  // namespace
}  // namespace oomcast

int main(int count, char** arguments) try {
  if (count == 2) oomcast::follow(std::stoi(arguments[1]));
  if (count == 3) oomcast::damage(std::stoi(arguments[1]), std::stoul(arguments[2]));
  return count == 2 || count == 3 ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
