// Loads the probes, and then detaches or attaches all of them at each line of input. That is far
// quicker than starting an agent, so spells with and without them can be short and many. Arguments
// name probes to leave out.
#include <iostream>

#include "agent/sources/ebpf/hooks.h"
#include "bpf/shared.h"
#include "oomcast.skel.h"

int main(int argc, char** argv) try {
  const auto hooks = oomcast::attach_hooks({.disabled = {argv + 1, argv + argc}});
  if (!hooks) throw std::runtime_error(hooks.error().line());
  for (std::string line; std::getline(std::cin, line);) {
    oomcast_bpf__detach(hooks->skeleton.get());
    if (line == "on" && oomcast_bpf__attach(hooks->skeleton.get()) != 0) return 1;
    std::cout << line << std::endl;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "toggle_hooks: " << error.what() << '\n';
  return 1;
}
