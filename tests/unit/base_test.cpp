#include <nlohmann/json.hpp>
#include <random>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/cli/flags/config_file.h"
#include "support.h"

namespace oomcast::test {

using namespace std::chrono_literals;

TEST_CASE("durations") {
  CHECK(must(parse_duration("250ms")) == 250ms);
  CHECK(must(parse_duration(" 1.5 m ")) == 90s);
  CHECK(must(parse_duration("1h30m")) == 90min);
  CHECK(must(parse_duration("3d")) == 72h);
  for (const char* bad : {"", "5", "s", "-1s", "nans", "5mm", "1::2", "1-", "-1:00:00", "1:2:3:4",
                          "1.2.3s", "5 parsecs", "1h30", "99999d"}) {
    CAPTURE(bad);
    CHECK_FALSE(parse_duration(bad));
  }
}

TEST_CASE("durations as people and Slurm type them") {
  for (const auto& [text, seconds] : std::map<std::string, int>{{"5min", 300},
                                                                {"2.0 min", 120},
                                                                {"3 days", 259200},
                                                                {"90sec", 90},
                                                                {"1H", 3600},
                                                                {"1 hour 30 Minutes", 5400},
                                                                {"5\u00a0s", 5},
                                                                {"00:10:00", 600},
                                                                {"1-00:00:00", 86400},
                                                                {"2-12", 216000},
                                                                {"0-0:30", 1800},
                                                                {"36:00:01", 129601}}) {
    const std::string typed = text;
    CAPTURE(typed);
    CHECK(must(parse_duration(text)) == std::chrono::seconds(seconds));
  }
  for (const char* ambiguous : {"10:00", "1,5h"})
    CHECK(mentions(parse_duration(ambiguous).error().cause, "ambiguous"));
}

TEST_CASE("sizes as Kubernetes writes them") {
  CHECK(must(parse_size("128974848000m")) == 128974848);
  CHECK(must(parse_size("129e6")) == 129000000);
  CHECK(must(parse_size("512m")) == mib(512));
  CHECK(mentions(parse_size("1,5G").error().cause, "ambiguous"));
  for (const char* bad : {"1e400", "1e30", "inf", "-1G", "1e"}) CHECK_FALSE(parse_size(bad));
}

TEST_CASE("a printed size or duration can be typed back") {
  std::mt19937 random(1);
  for (int i = 0; i < 1000; ++i) {
    const double value = std::exp(std::uniform_real_distribution(0.0, 18.0)(random));
    CHECK(to_seconds(must(parse_duration(format_duration(value))).count()) ==
          doctest::Approx(value).epsilon(0.06));
    CHECK(must(parse_size(format_bytes(value * 1e5))) ==
          doctest::Approx(value * 1e5).epsilon(0.06));
  }
}

TEST_CASE("figures for people") {
  CHECK(format_bytes(290 * kMiB) == "290 MiB");
  CHECK(format_bytes(1740 * kMiB) == "1.7 GiB");
  CHECK(format_duration(42.4) == "42 s");
  CHECK(format_duration(9000) == "2.5 h");
  CHECK(format_rate(kMiB / 30) == "2.0 MiB/min");
  CHECK(format_rfc3339(1'700'000'000'250'000'000) == "2023-11-14T22:13:20.250Z");
}

TEST_CASE("printable keeps text and escapes the rest") {
  CHECK(printable("données 数据 🔥") == "données 数据 🔥");
  CHECK(printable("a\n\x1b\xff") == R"(a\x0a\x1b\xff)");
  CHECK(printable("\xe6\x95") == R"(\xe6\x95)");          // comm is cut at 15 bytes
  CHECK(printable("\xc0\xaf") == R"(\xc0\xaf)");          // overlong
  CHECK(printable("\xed\xa0\x80") == R"(\xed\xa0\x80)");  // surrogate
  CHECK(printable("\xc2\x9b") == R"(\xc2\x9b)");          // the one-character escape sequence
}

TEST_CASE("property: any bytes come out as strict UTF-8, and stay put a second time") {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string bytes(random() % 12, '\0');
    for (char& byte : bytes)
      byte = static_cast<char>(random() % 2 == 0 ? random() : 0x80 | random());
    const std::string text = printable(bytes);
    REQUIRE_NOTHROW(std::ignore = nlohmann::json(text).dump());
    REQUIRE(printable(text) == text);
  }
}

TEST_CASE("an atomic write that fails leaves the old content") {
  const Scratch scratch(std::map<std::string, std::string>{{"report", "old"}});
  std::filesystem::create_directory(scratch.path / "report.oomcast-partial");
  CHECK_FALSE(write_file_atomically(scratch.path / "report", "new"));
  CHECK(must(read_file(scratch.path / "report")) == "old");
  std::filesystem::remove(scratch.path / "report.oomcast-partial");
  must(write_file_atomically(scratch.path / "report", "new"));
  CHECK(must(read_file(scratch.path / "report")) == "new");
}

TEST_CASE("a config file reads the same however it was saved") {
  for (const char* text : {"interval = \"2s\"\nmax-series = 9\n",
                           "\xef\xbb\xbf  interval='2s' # note\r\n\tmax_series =9"}) {
    const auto settings = must(parse_config(text));
    REQUIRE(settings.size() == 2);
    CHECK(settings[0].values == std::vector<std::string>{"2s"});
    CHECK(settings[1].name == "max-series");
    CHECK(settings[1].values == std::vector<std::string>{"9"});
    CHECK(settings[1].line == 2);
  }
  CHECK(mentions(parse_config("a = 1\na = 2").error().cause, "line 2"));
}

}  // namespace oomcast::test
