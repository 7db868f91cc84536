#include "agent/report/report.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "agent/base/file.h"
#include "agent/base/log.h"
#include "agent/report/folder.h"
#include "exporters/html/verdict.h"
#include "exporters/output_kinds.h"

namespace oomcast {
namespace {

namespace fs = std::filesystem;

// A page shows what its input holds, so a new one is readable by no more users than that.
void make_files_as_private_as(const fs::path& input) {
  struct stat node {};
  if (stat(input.c_str(), &node) == 0 && S_ISREG(node.st_mode))
    umask(umask(0) | (~node.st_mode & (S_IRWXG | S_IRWXO)));
}

}  // namespace

Result<> write_report_page(const ReportOptions& options) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(options.file, ignored);
  const fs::path name = options.file == "-" ? "stdin"
                        : is_folder         ? fs::canonical(options.file, ignored).filename()
                                            : fs::path(options.file).filename();
  if (!is_folder && !options.job.empty())
    return fail("--job chooses among the recordings of a folder", "give the folder");
  const bool to_stdout = options.output == "-";
  const std::string output =
      options.output.empty() ? name.stem().string() + ".html" : options.output;
  const auto open_page = [&]() -> Result<OutputFile> {
    auto file = OutputFile::open(output, kPageFile);
    if (!file) return fail(file.error().cause, "give --output another name");
    return file;
  };
  if (fs::equivalent(options.file, to_stdout ? "/dev/stdout" : output, ignored))
    return fail(output + " is the input", "give --output another name");
  make_files_as_private_as(options.file);
  // Tried now, because playing a long recording takes a while. It must leave no empty page behind.
  if (!to_stdout && !fs::is_other(output, ignored)) {
    const bool is_new = !fs::exists(fs::symlink_status(output, ignored));
    if (const auto tried = open_page(); !tried) return tl::unexpected(tried.error());
    if (is_new) fs::remove(output, ignored);
  }
  const Samples samples = options.every_sample ? Samples::all : Samples::chosen;
  auto input = options.curve.limit ? read_logged_curve(options.file, options.curve)
               : is_folder         ? read_folder(options.file, options.job, samples)
                                   : read_input(options.file, samples);
  if (!input) return tl::unexpected(input.error());
  report::Contents& contents = input->contents;
  contents.file = name;
  const std::string page = report::page_html(contents, OOMCAST_VERSION);
  const auto write = [&](OutputFile file) { return file.write(page); };
  if (auto written = to_stdout ? write_stdout(page) : open_page().and_then(write); !written)
    return written;

  if (!to_stdout)
    log::notice(fmt::format("wrote {}: {}", output, report::verdict_on(contents).headline));
  if (!input->outcome) return fail(input->outcome.error().cause, "the page shows what came before");
  for (const std::string& note : contents.notes) log::notice(note);
  return {};
}

}  // namespace oomcast
