// Short kernel files that are read again and again. Opening one costs more than reading it.
#pragma once

#include <map>
#include <string>

#include "agent/base/file.h"

namespace oomcast {

class KeptFiles {
 public:
  // `folder` ends in a slash. Without `keeps`, each reading opens its file.
  explicit KeptFiles(std::string folder, bool keeps = true)
      : folder_(std::move(folder)), keeps_(keeps) {}

  Result<std::string> read(const std::string& name);
  [[nodiscard]] std::string path_of(const std::string& name) const { return folder_ + name; }

 private:
  std::string folder_;
  bool keeps_;
  std::map<std::string, Fd> files_;
};

}  // namespace oomcast
