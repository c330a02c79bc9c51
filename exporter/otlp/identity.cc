#include "exporter/otlp/identity.h"

#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/text.h"
#include "base/version.h"

namespace stepscope {
namespace {

// FNV-1a, and then SplitMix64's finaliser, which keeps a series' steps apart. Abseil's hash changes
// from one process to the next.
std::string EightBytes(const std::string& text, uint64_t number) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  hash += number;
  hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
  hash = hash == 0 ? 1 : hash ^ hash >> 31;
  return {reinterpret_cast<const char*>(&hash), sizeof hash};
}

}  // namespace

std::string SpanIdOf(const v1::Run& run, const StepIndex::Id& step) {
  return EightBytes(run.id() + '\n' + step.first, step.second);
}

std::string TraceIdOf(const StepIndex& index, const StepIndex::Id& step) {
  return EightBytes(index.run().id(), 0) + SpanIdOf(index.run(), index.RootOf(step));
}

otlp::AnyValue* AddKey(const std::string& key, KeyValues* list) {
  otlp::KeyValue* added = list->Add();
  added->set_key(key);
  return added->mutable_value();
}

otlp::Resource ResourceOf(const v1::Run& run) {
  otlp::Resource resource;
  KeyValues* keys = resource.mutable_attributes();
  const std::string program(run.command().empty() ? "unknown_service" : BaseName(run.command(0)));
  AddKey("service.name", keys)->set_string_value(run.job().empty() ? program : run.job());
  AddKey("service.instance.id", keys)->set_string_value(run.id());
  AddKey("host.name", keys)->set_string_value(run.host());
  AddKey("process.pid", keys)->set_int_value(run.pid());
  AddKey("process.command_line", keys)
      ->set_string_value(ValidUtf8(absl::StrJoin(run.command(), " "), 1024));
  for (const auto& [key, value] :
       {std::pair("k8s.pod.uid", run.pod().uid()), std::pair("k8s.pod.name", run.pod().name()),
        std::pair("k8s.namespace.name", run.pod().namespace_()),
        std::pair("stepscope.node", run.node())}) {
    if (!value.empty()) AddKey(key, keys)->set_string_value(value);
  }
  if (run.has_rank()) AddKey("stepscope.rank", keys)->set_int_value(run.rank());
  return resource;
}

otlp::Scope OurScope() {
  otlp::Scope scope;
  scope.set_name("stepscope");
  scope.set_version(kVersion);
  return scope;
}

}  // namespace stepscope
