#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/text.h"
#include "exporter/formats/pprof.pb.h"
#include "exporter/formats/stack_pool.h"
#include "exporter/formats/writers.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

namespace io = google::protobuf::io;

class PprofWriter final : public FormatWriter {
 public:
  explicit PprofWriter(const WriterSetting& setting) : setting_(setting), index_(*setting.index) {
    strings_.Of("");
  }

  void Add(const v1::Batch& batch) override {
    pool_.Begin(batch);
    for (const v1::Sample& sample : batch.samples()) {
      index_.Split(sample, [&](const StepIndex::Piece& piece) {
        Sums& sums = sums_[{piece.step, sample.pid(), sample.tid(), pool_.StackOf(sample)}];
        sums.cpu_ns = SaturatingSum(sums.cpu_ns, piece.cpu_ns);
        sums.wall_ns = SaturatingSum(sums.wall_ns, piece.wall_ns);
      });
    }
    for (const v1::MemorySample& sample : batch.memory_samples()) {
      if (GrowthOf(sample) == 0) continue;
      v1::Sample moment;
      moment.set_tid(sample.tid());
      moment.set_offset_ns(sample.offset_ns());
      index_.Split(moment, [&](const StepIndex::Piece& piece) {
        sums_[{piece.step, sample.pid(), sample.tid(), pool_.StackOf(sample)}].growth_bytes +=
            static_cast<double>(GrowthOf(sample));
      });
    }
  }

  // Messages that follow each other are read as one, so the samples need not all be in memory.
  void Finish() override {
    io::OstreamOutputStream file(setting_.out);
    io::GzipOutputStream gzip(&file);
    for (const auto& [key, sums] : sums_) {
      pprof::Profile one;
      Fill(key, one.add_sample());
      one.mutable_sample(0)->add_value(sums.cpu_ns);
      one.mutable_sample(0)->add_value(sums.wall_ns);
      one.mutable_sample(0)->add_value(std::llround(std::clamp(sums.growth_bytes, -1e18, 1e18)));
      one.SerializeToZeroCopyStream(&gzip);
    }
    pprof::Profile profile = Header();
    AddTables(&profile);
    for (const std::string& text : strings_.keys()) profile.add_string_table(text);
    profile.SerializeToZeroCopyStream(&gzip);
  }

 private:
  // A step, a process, a thread and a stack.
  using Key = std::tuple<std::optional<uint64_t>, int32_t, int32_t, uint32_t>;
  struct Sums {
    int64_t cpu_ns = 0;
    int64_t wall_ns = 0;
    double growth_bytes = 0;
  };

  void Fill(const Key& key, pprof::Sample* sample) {
    const auto& [step, pid, tid, stack] = key;
    const std::vector<uint32_t> path = pool_.LocationsOf(stack);
    for (const uint32_t location : std::views::reverse(path)) sample->add_location_id(location + 1);
    const auto label = [&](const char* name) {
      pprof::Label* added = sample->add_label();
      added->set_key(strings_.Of(name));
      return added;
    };
    const auto number = [&](const char* name, int64_t value) {
      pprof::Label* added = label(name);
      added->set_num(value);
      added->set_num_unit(strings_.Of("count"));  // Without a unit, pprof drops a zero.
    };
    number("pid", pid);
    number("tid", tid);
    if (!index_.ThreadName(tid).empty())
      label("thread")->set_str(strings_.Of(index_.ThreadName(tid)));
    if (!step) return;
    number("step", static_cast<int64_t>(*step));
    if (const std::optional<int64_t> job_index = index_.JobIndexOf(*step))
      number("job_step", *job_index);
    label("step_name")->set_str(strings_.Of(index_.name()));
  }

  pprof::Profile Header() {
    pprof::Profile profile;
    for (const auto& [name, unit] :
         {std::pair("cpu", "nanoseconds"), {"wall", "nanoseconds"}, {"memory_growth", "bytes"}}) {
      pprof::ValueType* type = profile.add_sample_type();
      type->set_type(strings_.Of(name));
      type->set_unit(strings_.Of(unit));
    }
    profile.set_default_sample_type(strings_.Of(setting_.cpu_only ? "cpu" : "wall"));
    *profile.mutable_period_type() = profile.sample_type(0);
    const v1::Run& run = index_.run();
    profile.set_period(kSecond / std::max(run.hz(), 1U));
    profile.set_time_nanos(index_.start_ns());
    profile.set_duration_nanos(std::max<int64_t>(index_.end_ns() - index_.start_ns(), 0));
    profile.add_comment(strings_.Of(Printable(absl::StrCat(
        "stepscope run ", run.id(), " on ", run.host(), ": ", absl::StrJoin(run.command(), " ")))));
    return profile;
  }

  void AddTables(pprof::Profile* profile) {
    // pprof takes the first mapping for the program.
    const auto& command = index_.run().command();
    Numbering<std::string> modules;
    modules.Of(command.empty() ? "" : command[0]);
    std::map<std::string, std::string> build_ids;
    for (const auto& [function, line] : pool_.locations()) {
      const std::string& module = pool_.functions()[function].module();
      build_ids[module] = pool_.functions()[function].build_id();
      pprof::Location* location = profile->add_location();
      location->set_id(profile->location_size());
      location->set_mapping_id(module.empty() ? 1 : modules.Of(module) + 1);
      location->add_line()->set_function_id(function + 1);
      location->mutable_line(0)->set_line(line);
    }
    for (const std::string& module : modules.keys()) {
      pprof::Mapping* mapping = profile->add_mapping();
      mapping->set_id(profile->mapping_size());
      mapping->set_filename(strings_.Of(module));
      mapping->set_build_id(strings_.Of(build_ids[module]));
      mapping->set_has_functions(true);
    }
    // With no system name, pprof leaves the names as they are.
    for (const v1::Function& ours : pool_.functions()) {
      pprof::Function* function = profile->add_function();
      function->set_id(profile->function_size());
      function->set_name(strings_.Of(Printable(ours.name())));
      function->set_filename(strings_.Of(Printable(ours.file())));
      function->set_start_line(ours.line());
    }
  }

  const WriterSetting setting_;
  const StepIndex& index_;
  StackPool pool_{/*with_lines=*/true};
  Numbering<std::string> strings_;
  std::map<Key, Sums> sums_;
};

}  // namespace

std::unique_ptr<FormatWriter> MakePprofWriter(const WriterSetting& setting) {
  return std::make_unique<PprofWriter>(setting);
}

}  // namespace stepscope
