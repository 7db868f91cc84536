#include "agent/sources/kubernetes/pods.h"

#include <cctype>
#include <nlohmann/json.hpp>

#include "agent/base/text.h"

namespace oomcast {
namespace {

using Json = nlohmann::json;

// A deleted pod's processes can still be running, or their kill not yet reported.
constexpr double kKeepDeletedSeconds = 300;

std::string text_at(const Json& object, const char* pointer) {
  return object.value(Json::json_pointer(pointer), "");
}

std::string owner_of(const Json& metadata) {
  const std::string name = text_at(metadata, "/ownerReferences/0/name");
  return name.empty() ? "" : printable(text_at(metadata, "/ownerReferences/0/kind") + "/" + name);
}

PodLabels labels_of(const Json& metadata, const std::vector<std::string>& keys) {
  const Json labels = metadata.value("labels", Json::object());
  PodLabels chosen;
  for (const std::string& key : keys) {
    if (labels.contains(key)) chosen[prometheus_label_name(key)] = printable(labels.value(key, ""));
  }
  return chosen;
}

auto containers_of(const Json& pod) {
  std::map<std::string, std::pair<std::string, std::string>> names;
  const Json status = pod.value("status", Json::object());
  for (const std::string kind : {"container", "initContainer", "ephemeralContainer"}) {
    for (const Json& container : status.value(kind + "Statuses", Json::array())) {
      for (const char* place : {"/containerID", "/lastState/terminated/containerID"}) {
        const std::string id = text_at(container, place);  // "containerd://<id>"
        if (!id.empty())
          names[id.substr(id.rfind('/') + 1)] = {printable(text_at(container, "/name")),
                                                 kind + "s"};
      }
    }
  }
  return names;
}

}  // namespace

std::string prometheus_label_name(std::string_view key) {
  std::string name = "label_";
  for (const char c : key) {
    const auto is = [](int (*test)(int), char one) { return test(static_cast<uint8_t>(one)) != 0; };
    if (is(std::isupper, c) && (is(std::islower, name.back()) || is(std::isdigit, name.back())))
      name += '_';
    name += is(std::isalnum, c) ? c : '_';
  }
  return lower_case(name);
}

Result<> Pods::apply(std::string_view line, double now) {
  try {
    const Json event = Json::parse(line);
    const std::string type = event.at("type");
    const Json& object = event.at("object");
    if (type == "ERROR") return fail(text_at(object, "/message"));
    if (type == "BOOKMARK") return {};
    const Json& metadata = object.at("metadata");
    Pod pod{.uid = metadata.at("uid"),
            .names = {printable(metadata.at("namespace").get<std::string>()),
                      printable(metadata.at("name").get<std::string>())},
            .containers = containers_of(object),
            .priority = object.value(Json::json_pointer("/spec/priority"), 0),
            .owner = owner_of(metadata),
            .labels = labels_of(metadata, label_keys_)};
    if (type == "DELETED") pod.deleted_at = now;
    // The API server holds only a mirror of a static pod, under another uid than the kubelet's.
    const std::string mirrored = text_at(metadata, "/annotations/kubernetes.io~1config.mirror");
    const std::string key = mirrored.empty() ? pod.uid : mirrored;
    const std::scoped_lock lock(mutex_);
    pods_[key] = std::move(pod);
    drop_expired(now);
    return {};
  } catch (const Json::exception& error) {
    return fail(std::string("not a pod watch event: ") + error.what());
  }
}

void Pods::mark_all_deleted(double now) {
  const std::scoped_lock lock(mutex_);
  drop_expired(now);
  for (auto& [key, pod] : pods_) pod.deleted_at = pod.deleted_at.value_or(now);
}

void Pods::drop_expired(double now) {
  std::erase_if(pods_, [&](const auto& entry) {
    return now - entry.second.deleted_at.value_or(now) > kKeepDeletedSeconds;
  });
}

std::optional<PodContainer> Pods::find(const CgroupIds& ids) const {
  const std::scoped_lock lock(mutex_);
  const auto pod = pods_.find(ids.pod_uid);
  if (pod == pods_.end()) return std::nullopt;
  PodContainer found{.uid = pod->second.uid,
                     .names = pod->second.names,
                     .priority = pod->second.priority,
                     .owner = pod->second.owner,
                     .labels = pod->second.labels};
  const auto& containers = pod->second.containers;
  if (const auto name = containers.find(ids.container_id); name != containers.end()) {
    std::tie(found.names.container, found.list) = name->second;
  }
  return found;
}

}  // namespace oomcast
