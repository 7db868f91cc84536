// Keeps the agent's files, which describe every user's jobs, from the node's other users.
#pragma once

#include <filesystem>

namespace oomcast {

// From now on, new files are for their owner alone. A umask that already shuts out others stays as
// it is, so that a service can let its group read.
void make_new_files_private();

// If all users have access to the file or folder, gives it the access that a new one would get.
void make_private(const std::filesystem::path& path);

}  // namespace oomcast
