#include "orchestrator/store/resource_tracks.h"

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

constexpr size_t kMaxMemoryTracks = 512;
constexpr size_t kShownMemoryTracks = 8;
constexpr size_t kMaxGpuTracks = 64;

}  // namespace

ResourceTracks::ResourceTracks(int64_t from_ns, int64_t to_ns, int64_t columns)
    : from_ns_(from_ns), to_ns_(to_ns), column_ns_((to_ns - from_ns - 1) / columns + 1) {}

void ResourceTracks::Paint(Track& track, int64_t end_ns, int64_t span_ns, double value) const {
  track.most = std::max(track.most, value);
  const int64_t last_ns = std::min(end_ns, to_ns_) - from_ns_;
  for (int64_t at_ns = std::max(end_ns - span_ns, from_ns_) - from_ns_; at_ns < last_ns;) {
    const int64_t index = at_ns / column_ns_;
    const int64_t inside_ns = std::min(last_ns, (index + 1) * column_ns_) - at_ns;
    Column& column = track.columns[index];
    column.sum += value * static_cast<double>(inside_ns);
    column.read_ns += static_cast<double>(inside_ns);
    at_ns += inside_ns;
  }
}

void ResourceTracks::Add(const v1::Batch& batch, int64_t run_start_ns) {
  using Kinds = v1::ResourceTrack;
  for (const v1::MemoryReading& reading : batch.memory_readings()) {
    const int64_t end_ns = run_start_ns + reading.offset_ns();
    if (!Overlaps(end_ns, reading.span_ns())) continue;
    Paint(processes_[{reading.pid(), Kinds::KIND_MEMORY}], end_ns, reading.span_ns(),
          static_cast<double>(reading.most_bytes()));
    if (processes_.size() <= kMaxMemoryTracks) continue;
    processes_.erase(
        std::ranges::min_element(processes_, {}, [](const auto& one) { return one.second.most; }));
  }
  for (const v1::GpuReading& reading : batch.gpu_readings()) {
    const int64_t end_ns = run_start_ns + reading.offset_ns();
    const auto paint = [&](Kinds::Kind kind, bool is_known, double value) {
      const Key key(static_cast<int32_t>(reading.gpu()), kind);
      if (!is_known || !Overlaps(end_ns, reading.span_ns()) ||
          (gpus_.size() >= kMaxGpuTracks && !gpus_.contains(key)))
        return;
      gpus_[key].name = reading.name();
      Paint(gpus_[key], end_ns, reading.span_ns(), value);
    };
    paint(Kinds::KIND_GPU_UTILIZATION, reading.has_utilization(), reading.utilization());
    paint(Kinds::KIND_GPU_SM_ACTIVITY, reading.has_sm_activity(), reading.sm_activity());
    paint(Kinds::KIND_GPU_THROTTLING, true,
          reading.throttle() == v1::GpuReading::THROTTLE_NONE ? 0 : 1);
    paint(Kinds::KIND_GPU_MEMORY, reading.memory_total_bytes() > 0,
          static_cast<double>(reading.memory_used_bytes()));
  }
}

void ResourceTracks::Finish(v1::GetResourcesResponse* response) const {
  response->set_column_count((to_ns_ - from_ns_ - 1) / column_ns_ + 1);
  std::vector<const std::pair<const Key, Track>*> shown;
  shown.reserve(processes_.size());
  for (const auto& entry : processes_) shown.push_back(&entry);
  std::ranges::stable_sort(shown, std::greater(), [](const auto* one) { return one->second.most; });
  shown.resize(std::min(shown.size(), kShownMemoryTracks));
  for (const auto& entry : gpus_) {
    if (entry.first.second != v1::ResourceTrack::KIND_GPU_THROTTLING || entry.second.most > 0)
      shown.push_back(&entry);
  }
  for (const auto* entry : shown) {
    v1::ResourceTrack& track = *response->add_tracks();
    track.set_id(entry->first.first);
    track.set_kind(entry->first.second);
    track.set_name(entry->second.name);
    v1::ResourceTrack::Span* span = nullptr;
    for (const auto& [index, column] : entry->second.columns) {
      // Rounded, so that the columns of one reading are equal.
      const double value = std::round(1000 * column.sum / column.read_ns) / 1000;
      if (span == nullptr || span->column() + span->length() != index || span->value() != value) {
        span = track.add_spans();
        span->set_column(index);
        span->set_value(value);
      }
      span->set_length(span->length() + 1);
    }
  }
}

}  // namespace stepscope
