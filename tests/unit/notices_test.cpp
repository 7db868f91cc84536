#include <nlohmann/json.hpp>

#include "agent/monitor/notifier.h"
#include "exporters/webhook/notices.h"
#include "support.h"

namespace oomcast::test {
namespace {

TEST_CASE("a name cannot mention anyone or make a link") {
  const std::string name = "<!channel> @all <@U1> #ops https://a.example [x](y) www.b.example &";
  const auto post = nlohmann::json::parse(webhook_json({{.text = name}}, 0));
  const std::string text = post["text"];
  for (const char* markup : {"<", ">", "@all", "@U1", "#ops", "://", "](", "www.b"})
    CHECK_FALSE(mentions(text, markup));
  CHECK(post["blocks"][0]["text"]["type"] == "plain_text");
}

TEST_CASE("a flood of notices is a few posts, and the kill among them is told") {
  static std::vector<std::string> posts;
  {
    Notifier notifier("http://localhost/", [](const HttpRequest& request) -> Result<HttpReply> {
      posts.push_back(request.json);
      return HttpReply{.status = 200};
    });
    for (int i = 0; i < 5000; ++i) {
      notifier.send({{.text = "an alarm", .kind = Message::Kind::alarm}});
      std::this_thread::yield();
    }
    notifier.send({{.text = "the kill", .kind = Message::Kind::kill}});
  }
  REQUIRE(!posts.empty());
  CHECK(posts.size() <= 7);
  CHECK(mentions(posts.back(), "the kill"));
}

}  // namespace
}  // namespace oomcast::test
