#include <fmt/format.h>
#include <pwd.h>

#include <algorithm>
#include <csignal>

#include "agent/base/text.h"
#include "agent/base/units.h"
#include "agent/cli/commands.h"
#include "agent/cli/notify_flags.h"
#include "agent/launch/output_names.h"
#include "agent/monitor/blame_trigger.h"
#include "agent/monitor/census_schedule.h"
#include "agent/monitor/hardening.h"
#include "agent/monitor/job_keeper.h"
#include "agent/monitor/live_source.h"
#include "agent/monitor/notifier.h"
#include "agent/monitor/state_keeper.h"
#include "agent/sources/kubernetes/cluster.h"
#include "agent/storage/privacy.h"
#include "exporters/events/pod_events.h"
#include "exporters/text/messages.h"

namespace oomcast {
namespace {

constexpr const char* kAgentNotes =
    R"(Durations read as 250ms, 5s, 10m or 2h, and sizes as 512M or 2G.

Examples:
  sudo oomcast agent
  sudo oomcast agent --listen :9787 --record /var/tmp/node.oomcast
  sudo oomcast agent --match '^(java|julia)'
  sudo oomcast agent --config /etc/oomcast.toml --interval 5s)";

// The number itself, where the node has no such user. Each is looked up once.
std::string user_name(uint32_t uid) {
  static std::map<uint32_t, std::string> names;
  const auto [entry, is_new] = names.try_emplace(uid, std::to_string(uid));
  if (const passwd* user = is_new ? getpwuid(uid) : nullptr) entry->second = user->pw_name;
  return entry->second;
}

struct AgentOptions {
  std::string listen = "127.0.0.1:9787";
  std::chrono::nanoseconds interval = std::chrono::seconds(1);
  bool is_interval_given = false;
  std::chrono::nanoseconds keep_ended = std::chrono::seconds(30);
  std::string state_dir = "/var/lib/oomcast";
  std::string record;
  int64_t record_limit = 0;
  bool stacks = false;
  MetricsOptions metrics;
  size_t max_kill_reports = 200;
  size_t max_jobs = 2000;
  ServerSecrets secrets;
  Webhook webhook;
  SecretFiles secret_files;              // which set `secrets` and `webhook`
  std::filesystem::path own_token_file;  // empty with --token-file
  log::Level log_level = log::Level::info;
  bool log_in_json = false;
  SamplerOptions sampler{.watch = {.user_name = user_name}, .all_jobs = true};
  KubernetesOptions kubernetes;
  std::chrono::nanoseconds event_horizon = std::chrono::hours(24);
};

Flag listen_flag(std::string& address) {
  const auto take = [&address](const std::string& text) {
    return parse_endpoint(text).map([&](const auto&) { address = text; });
  };
  return {"--listen", "HOST:PORT", "Where to serve metrics and the JSON API", take, address};
}

Flag interval_flag(AgentOptions& options) {
  Flag flag =
      duration_flag("--interval", options.interval, "10ms", "1h",
                    "Time between samples; by default 1s, and longer while the node is calm");
  flag.initial.clear();
  flag.take = [&options, take = flag.take](const std::string& text) {
    options.is_interval_given = true;
    return take(text);
  };
  return flag;
}

Flag pod_label_flag(std::vector<std::string>& keys) {
  const auto take = [&keys](const std::string& key) -> Result<> {
    if (!std::regex_match(key,
                          std::regex("([-a-z0-9.]{1,253}/)?[A-Za-z0-9][-A-Za-z0-9_.]{0,62}"))) {
      return fail("'" + key + "' is not the key of a label",
                  "give one key, such as team, and repeat the flag for each other one");
    }
    const std::string name = prometheus_label_name(key);
    const auto same = std::ranges::find(keys, name, prometheus_label_name);
    if (same != keys.end() && *same != key)
      return fail(fmt::format("'{}' and '{}' would both be {}", *same, key, name), "choose one");
    keys.push_back(key);
    return {};
  };
  return {
      .name = "--pod-label",
      .value = "KEY",
      .help = "Export this label of each pod, so that alerts can be routed by it; can be repeated",
      .take = take,
      .repeats = true};
}

Flag hook_flag(std::vector<std::string>& disabled) {
  const auto take = [&disabled](const std::string& name) -> Result<> {
    const auto hooks = hook_names();
    if (std::ranges::none_of(hooks, [&](auto& hook) { return names_hook(name, hook); })) {
      return fail("'" + name + "' is not a hook",
                  fmt::format("choose from {}", fmt::join(hooks, ", ")));
    }
    disabled.push_back(name);
    return {};
  };
  return {.name = "--disable-hook",
          .value = "HOOK",
          .help = "Do without a kernel hook, or a probe such as mappings; can be repeated",
          .take = take,
          .choices = hook_names(),
          .repeats = true};
}

Monitor::Sink log_sink() {
  return [planner = MessagePlanner(), over_cap = log::Recurring()](const NodeState& state) mutable {
    for (const Message& message : planner.plan(state))
      log::write(message.urgent ? log::Level::warning : log::Level::info, message.text,
                 message.json);
    over_cap.check(
        state.health.processes_over_cap == 0
            ? Result<>()
            : fail("more processes than --max-processes: the newest go unwatched, though their "
                   "memory still counts in their domains",
                   "raise it"));
  };
}

Monitor::Sink webhook_sink(Notifier& notifier, const std::string& node) {
  // A pod's host name is not its node's.
  return [&notifier, planner = NoticePlanner(node.empty() ? short_host_name() : node, false)](
             const NodeState& state) mutable { notifier.send(planner.plan(state)); };
}

Result<> settle_token(AgentOptions& options, const StateDir& dir) {
  AccessPolicy& access = options.secrets.access;
  access.token_place = "the file that its --token-file names (in Kubernetes, the chart's Secret)";
  if (access.open_to_all || !access.token.empty()) return {};
  access.token_place = std::filesystem::absolute(dir.token_path());
  options.own_token_file = dir.token_path();
  return dir.token().map([&](const std::string& token) { access.token = token; });
}

Result<> reload_secrets(AgentOptions& options, HttpServer& server,
                        std::optional<Notifier>& notifier) {
  // The agent's own token is in no file if the disk was full at its start.
  if (const std::string stored = read_or_empty(options.own_token_file); !trim(stored).empty())
    options.secrets.access.token = trim(stored);
  return options.secret_files.read_again()
      .and_then([&] { return server.serve_with(options.secrets); })
      .map([&] {
        if (notifier) notifier->set_url(options.webhook.url);
      });
}

// Adds to `folders` any in which the recorder will make files.
Result<> open_recording(const AgentOptions& options, Monitor& monitor,
                        std::vector<std::filesystem::path>& folders) {
  if (options.record.empty()) return {};
  auto recorder = Recorder::open(options.record, static_cast<uint64_t>(options.record_limit));
  if (!recorder) return tl::unexpected(recorder.error());
  if (options.record_limit > 0) folders.push_back(recorder->path().parent_path());
  for (const auto& file : recorder->files()) make_private(file);
  monitor.record_to(std::move(*recorder));
  return {};
}

Result<> check_flag_pairs(const AgentOptions& options) {
  if (options.secrets.access.open_to_all && !options.secrets.access.token.empty())
    return fail("--open-to-all would make --token-file useless", "give one of the two");
  if (options.secrets.certificate.empty() != options.secrets.key.empty())
    return fail("only one of --tls-cert and --tls-key is given", "give both, or neither");
  if (!options.kubernetes.pod_labels.empty() && options.kubernetes.node.empty())
    return fail("--pod-label is given without --kubernetes-node", "give both, or neither");
  if (options.record_limit > 0 && options.record.empty())
    return fail("--record-limit is given without --record", "give both, or neither");
  return {};
}

Result<> prepare_process(AgentOptions& options) {
  log::set_level(options.log_level);
  if (options.log_in_json) log::write_json();
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  Reloader::hold_signal();
  return notify_url_from_environment(options.webhook.url).and_then([&] {
    return check_flag_pairs(options);
  });
}

HttpServer::Handler fresh_replies(const Api& api, LiveSource& source) {
  return [&](std::string_view path, auto... request) {
    if (path == "/metrics" || path == "/api/v1/status") source.refresh();
    return api.share(path, request...);
  };
}

// Runs until SIGTERM or SIGINT.
Result<> run_agent(AgentOptions& options) {
  if (auto prepared = prepare_process(options); !prepared) return prepared;
  const Fd signals = catch_stop_signals();
  auto sampler = Sampler::open(options.sampler);
  if (!sampler) return tl::unexpected(sampler.error());
  LiveSource source(std::move(*sampler), options.interval);
  source.stop_on(signals.get());
  // A recording holds samples only, and its replay must give the same forecasts.
  if (!options.is_interval_given && options.record.empty()) source.skip_calm_samples();
  auto listener = listen_on(options.listen);
  if (!listener) return tl::unexpected(listener.error());
  make_new_files_private();
  const auto dir = StateDir::open(options.state_dir);
  if (!dir) return tl::unexpected(dir.error());
  if (auto settled = settle_token(options, *dir); !settled) return settled;
  Monitor monitor(source);
  std::vector<std::filesystem::path> folders{options.state_dir};  // in which files are made
  if (auto opened = open_recording(options, monitor, folders); !opened) return opened;

  // Capabilities belong to a thread, so no thread may start before this call.
  harden(source.sampler().source(), folders, options.stacks);
  const auto started =
      options.kubernetes.node.empty() ? nullptr : Cluster::start(options.kubernetes);
  if (!started) return tl::unexpected(started.error());
  Cluster* cluster = started->get();
  source.log_missing_probes();
  Api api(options.metrics, 3 * options.interval + std::chrono::seconds(30));
  StateKeeper keeper(*dir, options.max_kill_reports,
                     [&](ReportTexts reports) { api.publish_reports(std::move(reports)); });
  monitor.analyzer() = keeper.restore_analyzer();
  monitor.analyzer().keep_ended_for(options.keep_ended.count());
  JobKeeper jobs(monitor.analyzer(), *dir, options.max_jobs,
                 [&](JobRecords all) { api.publish_jobs(std::move(all)); });
  BlameTrigger stacks(options.stacks);
  EventPlanner events(to_seconds(options.event_horizon.count()));

  if (cluster)
    monitor.add_decorator([&](Snapshot& snapshot) { cluster->name_containers(snapshot); });
  monitor.add_decorator([&](Snapshot& snapshot) { stacks.add_to(snapshot); });
  CensusSchedule censuses({});
  if (options.stacks) censuses.attach_to(monitor);
  monitor.add_sink(log_sink());
  monitor.add_sink([&](const NodeState& state) { keeper.add(state, monitor.analyzer()); });
  monitor.add_sink([&](const NodeState& state) { jobs.add(state); });
  monitor.add_sink([&](const NodeState& state) { stacks.consider(state); });
  std::optional<Notifier> notifier;
  if (!options.webhook.url.empty())
    monitor.add_sink(
        webhook_sink(notifier.emplace(options.webhook, fetch), options.kubernetes.node));
  if (cluster && options.kubernetes.events)
    monitor.add_sink([&](const NodeState& state) { cluster->post(events.plan(state)); });
  HttpServer server(std::move(listener->socket), fresh_replies(api, source));
  std::optional<Reloader> reloader;
  monitor.report_stats_to([&](AgentStats stats) {
    stats.version = OOMCAST_VERSION;
    stats.failed_writes += keeper.failed_writes() + jobs.failed_writes();
    source.add_own_usage(stats);
    if (cluster) stats.cluster.emplace(cluster->stats()).events_suppressed = events.suppressed();
    if (notifier) stats.webhook = notifier->stats();
    stats.failed_reloads = reloader ? reloader->failures() : 0;
    stats.certificate_expiry = server.certificate_expiry();
    api.publish(monitor.state(), stats);
  });

  monitor.step();
  if (auto served = server.serve_with(options.secrets); !served) return served;
  log::info(fmt::format("oomcast " OOMCAST_VERSION " is listening on {}://{}",
                        options.secrets.key.empty() ? "http" : "https", listener->address));
  // From here on, only its thread uses the secrets in `options`.
  reloader.emplace([&] { return reload_secrets(options, server, notifier); });
  monitor.run();
  monitor.step();  // reports a kill that came since the last sample
  keeper.finish(monitor.analyzer());
  jobs.finish();
  log::info("stopped");
  return {};
}

}  // namespace

Subcommand agent_command() {
  static AgentOptions o;
  return {
      .name = "agent",
      .summary = "Watch this node's jobs and serve forecasts",
      .notes = kAgentNotes,
      .flags = with_notify_flags(
          {listen_flag(o.listen),
           o.secret_files.noting(pem_flag("--tls-cert", o.secrets.certificate,
                                          "Serve HTTPS with this certificate chain")),
           o.secret_files.noting(
               pem_flag("--tls-key", o.secrets.key, "The certificate's private key")),
           o.secret_files.noting(
               token_file_flag(o.secrets.access.token,
                               "The token that shows every job; by default the agent makes one")),
           switch_flag("--open-to-all", o.secrets.access.open_to_all,
                       "Show every job to whoever reaches the port, with no token"),
           interval_flag(o),
           text_flag("--state-dir", "DIR", o.state_dir, "Where kill reports and history are kept"),
           choice_flag("--watch", {"frameworks", "jobs"}, o.sampler.all_jobs,
                       "jobs adds every limited pod and Slurm job, whatever runs in it"),
           regex_flag("--match", o.sampler.watch.match,
                      "Also watch processes whose comm matches, and their descendants"),
           text_flag("--record", "FILE", o.record, "Append every sample to this file, for replay"),
           size_flag("--record-limit", o.record_limit,
                     "Drop old samples to keep the recording under this size"),
           switch_flag("--stacks", o.stacks,
                       "Name the Python objects that grow, and capture stacks at an alarm"),
           duration_flag("--keep-ended", o.keep_ended, "0s", "1d",
                         "For how long an ended process keeps its series"),
           choice_flag("--process-series", {"all", "trainers", "none"}, o.metrics.processes,
                       "Which processes get series of their own"),
           count_flag("--max-series", o.metrics.max_series, "Cap on the series in one scrape"),
           count_flag("--max-processes", o.sampler.watch.max_processes, "Cap on watched processes"),
           count_flag("--max-kill-reports", o.max_kill_reports, "Kill reports to keep"),
           count_flag("--max-jobs", o.max_jobs, "Finished jobs to keep"),
           text_flag("--cgroup-root", "DIR", o.sampler.cgroup_root,
                     "Where the host's /sys/fs/cgroup is mounted, if it is not found"),
           choice_flag("--source", {"auto", "ebpf", "procfs"}, o.sampler.source,
                       "auto is eBPF where that is allowed, else procfs"),
           count_flag("--fault-budget", o.sampler.fault_budget,
                      "COW is sampled while a process faults more often than this each second; by "
                      "default, when counting it would cost a process 0.2% of its time"),
           hook_flag(o.sampler.disabled_hooks),
           text_flag("--kubernetes-node", "NAME", o.kubernetes.node,
                     "Name this node's pods through the API server, and post Events on them"),
           text_flag("--kubernetes-api", "URL", o.kubernetes.api,
                     "The API server, if not the pod's own"),
           text_flag("--kubernetes-credentials", "DIR", o.kubernetes.credentials,
                     "Holds token and ca.crt"),
           choice_flag("--kubernetes-events", {"off", "on"}, o.kubernetes.events,
                       "Whether to post Events"),
           pod_label_flag(o.kubernetes.pod_labels),
           duration_flag("--event-horizon", o.event_horizon, "1s", "365d",
                         "No Event for a kill that is farther off"),
           choice_flag("--log-format", {"text", "json"}, o.log_in_json,
                       "How each line of the log is written"),
           choice_flag("--log-level", {"debug", "info", "warning", "error"}, o.log_level,
                       "The least that is logged")},
          o.webhook, &o.secret_files),
      .run = [](auto) { return run_agent(o).map([] { return 0; }); },
      .reads_config = true};
}

}  // namespace oomcast
