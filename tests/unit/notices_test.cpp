#include <nlohmann/json.hpp>

#include "agent/monitor/notifier.h"
#include "exporters/webhook/notices.h"
#include "support.h"

namespace oomcast::test {
namespace {

TEST_CASE("a name cannot mention anyone or make a link") {
  const std::string name = "<!channel> @all <@U1> #ops https://a.example [x](y) www.b.example &";
  const auto post = nlohmann::json::parse(webhook_json({{.text = name}}, 0, WebhookFormat::slack));
  const std::string text = post["text"];
  for (const char* markup : {"<", ">", "@all", "@U1", "#ops", "://", "](", "www.b"})
    CHECK_FALSE(mentions(text, markup));
  CHECK(post["blocks"][0]["text"]["type"] == "plain_text");
}

TEST_CASE("a flood of one job's repeats is a few posts, and keeps no alarm from the webhook") {
  static std::vector<std::string> posts;
  constexpr int kAlarms = 21;
  {
    Notifier notifier({"http://localhost/"}, [](const HttpRequest& request) -> Result<HttpReply> {
      posts.push_back(request.json);
      return HttpReply{.status = 200};
    });
    for (int i = 0; i < 5000; ++i) {
      notifier.send({{.text = "again", .share = {"a", "loop"}, .is_repeat = true},
                     {.text = "noise", .share = {"a", "noisy"}}});
      if (i < kAlarms) {
        const std::string job = std::to_string(i);
        notifier.send({{.text = "alarm " + job + ".", .share = {i % 7 == 0 ? "b" : "a", job}}});
      }
      std::this_thread::yield();
    }
    CHECK(notifier.stats().notices_dropped > 9000);
  }
  CHECK(posts.size() <= 9);
  for (int i = 0; i < kAlarms; ++i) {
    const auto has_it = [&](auto& post) {
      return mentions(post, "alarm " + std::to_string(i) + ".");
    };
    const auto post = std::ranges::find_if(posts, has_it);
    REQUIRE(post != posts.end());
    if (i % 7 == 0) CHECK_FALSE(mentions(*post, "noise"));
  }
}

}  // namespace
}  // namespace oomcast::test
