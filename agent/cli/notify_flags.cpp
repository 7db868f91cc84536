#include "agent/cli/notify_flags.h"

#include <cstdlib>

#include "agent/base/text.h"

namespace oomcast {
namespace {

// The error does not quote the text, which is a secret.
Result<> take_url(std::string_view text, std::string& url) {
  text = trim(text);
  if ((!text.starts_with("https://") && !text.starts_with("http://")) || text.ends_with("//") ||
      has_substring(text, " ") || printable(text) != text)
    return fail("this is not one URL", "give the webhook's address, which starts with https://");
  url = text;
  return {};
}

// The file is checked here, and read at each post.
Flag authority_flag(std::string& path) {
  Flag flag = text_flag("--notify-ca", "FILE", path,
                        "Trust only these certificate authorities for the webhook");
  flag.take = [&path, take = flag.take](const std::string& text) {
    std::string pem;
    return take(text).and_then([&] { return pem_flag("", pem, "").take(path); });
  };
  return flag;
}

}  // namespace

std::vector<Flag> with_notify_flags(std::vector<Flag> flags, Webhook& webhook, SecretFiles* files) {
  const auto take = [&webhook](const std::string& text) { return take_url(text, webhook.url); };
  flags.push_back(
      {"--notify", "URL", "Post alarms and kills to this webhook; or set OOMCAST_NOTIFY", take});
  const Flag from_file = secret_file_flag(
      "--notify-file", take, "The same, with the URL in a file, where other users cannot see it");
  flags.push_back(excluding("--notify", files != nullptr ? files->noting(from_file) : from_file));
  flags.push_back(choice_flag("--notify-format", {"slack", "json"}, webhook.format,
                              "A chat message, or fields for a program"));
  flags.push_back(authority_flag(webhook.ca_file));
  return flags;
}

Result<> notify_url_from_environment(std::string& url) {
  const char* value = std::getenv("OOMCAST_NOTIFY");
  if (!url.empty() || value == nullptr || *value == 0) return {};
  if (const auto taken = take_url(value, url); !taken)
    return fail_in("OOMCAST_NOTIFY", taken.error());
  return {};
}

}  // namespace oomcast
