#include "steps/named/named_steps.h"

#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "collector/feed/subscription.h"
#include "steps/named/invitations.h"
#include "steps/named/mark.h"

namespace stepscope {
namespace {

constexpr size_t kMaxOpenSteps = 2048;
constexpr uint64_t kMostMarksInASecond = 100'000;
constexpr char kOtherNames[] = "other named steps";

class NamedSteps final : public BoundarySource {
 public:
  NamedSteps(SeriesNames* series, RawEvents* output) : series_(series), output_(output) {}

  void OnThreadStart(const TargetProcess& /*process*/, const NewThread& /*thread*/) override {}

  void OnCodeChange(const TargetProcess& process, CodeChange /*change*/, int64_t /*time_ns*/,
                    std::span<const ModulePtr> /*expected*/) override {
    if (!is_muted_) invitations_.Invite(process);
  }

  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override {
    EndOpenSteps(end.thread, end.at, end.failure());
    if (process.thread_slots.empty()) invitations_.Withdraw(process.pid);
  }

  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override {
    EndOpenSteps({process.pid, tid}, at, "");
  }

  void OnMark(const TargetProcess& process, const record_header& header,
              std::span<const uint8_t> bytes) override {
    const ThreadId thread{process.pid, header.tid};
    const Moment at = MomentOf(header);
    if (!KeepsPace(at.time_ns)) return;
    std::optional<Mark> mark = Mark::Parse(bytes);
    if (!mark) return NoteOnce({Notice::Code::kMalformedMark});
    if (mark->kind == Mark::Kind::kExpect)
      return output_->Add(StepMark{.thread = thread, .at = at, .kind = StepMark::Kind::kExpect});
    const Key key(process.pid, mark->token);
    if (mark->kind == Mark::Kind::kBegin) Forget(key, at);
    if (open_.size() >= kMaxOpenSteps && !open_.contains(key)) {
      return NoteOnce({Notice::Code::kTooManyOpenSteps});
    }
    OpenStep& step = open_.try_emplace(key, OpenStep{thread}).first->second;
    if (!MergeLabels(std::move(mark->labels), &step.labels))
      NoteOnce({Notice::Code::kTooManyAttributes});
    if (mark->kind == Mark::Kind::kBegin) Begin(*mark, at, step);
    if (mark->kind == Mark::Kind::kEnd || mark->kind == Mark::Kind::kPast) {
      End(*mark, thread, at, std::move(step));
      open_.erase(key);
    }
  }

  void Finish() override { invitations_ = {}; }

 private:
  using Key = std::pair<int32_t, uint64_t>;  // A process and a token.
  struct OpenStep {
    ThreadId thread;
    std::optional<uint32_t> series;  // Labels can come ahead of a step that is told of at its end.
    StepLabels labels;
  };

  // Tokens are never zero in the timeline.
  static uint64_t TokenOf(uint64_t token) { return token == 0 ? UINT64_MAX : token; }

  void Begin(const Mark& mark, const Moment& at, OpenStep& step) {
    step.series = SeriesFor(mark.name, &step.labels);
    if (!step.series) return;
    output_->Add(StepMark{.thread = step.thread,
                          .at = at,
                          .series = *step.series,
                          .token = TokenOf(mark.token),
                          .interleaved = mark.interleaved});
  }

  void End(const Mark& mark, const ThreadId& thread, const Moment& at, OpenStep step) {
    StepMark end{.thread = step.thread, .at = at, .kind = StepMark::Kind::kEnd};
    end.time_only = step.thread != thread;
    if (!step.series) {
      // Its beginning was lost, or was in the process that this one is forked from.
      if (mark.kind == Mark::Kind::kEnd && !mark.unannounced) return;
      step.series = SeriesFor(mark.name, &step.labels);
      end = {.thread = thread,
             .at = at,
             .kind = StepMark::Kind::kPast,
             .began_before_attach = mark.kind == Mark::Kind::kEnd,
             .past_wall_ns = mark.wall_ns,
             .past_cpu_ns = mark.cpu_ns};
    }
    if (mark.failed) {
      end.status = StepStatus::kFailed;
      const std::string& type = step.labels.exception_type;
      end.failure = type.empty() ? "exception" : absl::StrCat("exception ", Printable(type));
    }
    Emit(std::move(end), mark.token, std::move(step));
  }

  void Emit(StepMark end, uint64_t token, OpenStep step) {
    if (!step.series) return;
    end.series = *step.series;
    end.token = TokenOf(token);
    end.labels = std::make_shared<const StepLabels>(std::move(step.labels));
    output_->Add(std::move(end));
  }

  // Its token is in use again, so its end was lost or never marked.
  void Forget(const Key& key, const Moment& at) {
    auto stale = open_.extract(key);
    if (!stale) return;
    Emit({.thread = stale.mapped().thread,
          .at = at,
          .kind = StepMark::Kind::kEnd,
          .status = StepStatus::kUnfinished,
          .time_only = true},
         key.second, std::move(stale.mapped()));
  }

  // The timeline would end them too, but without their labels.
  void EndOpenSteps(const ThreadId& thread, const Moment& at, const std::string& failure) {
    for (auto step = open_.lower_bound({thread.pid, 0});
         step != open_.end() && step->first.first == thread.pid;) {
      if (step->second.thread != thread) {
        ++step;
        continue;
      }
      Emit({.thread = thread,
            .at = at,
            .kind = StepMark::Kind::kEnd,
            .status = failure.empty() ? StepStatus::kUnfinished : StepStatus::kFailed,
            .failure = failure},
           step->first.second, std::move(step->second));
      step = open_.erase(step);
    }
  }

  std::optional<uint32_t> SeriesFor(const std::string& name, StepLabels* labels) {
    if (const auto known = by_name_.find(name); known != by_name_.end()) return known->second;
    // Discovery may yet want the name of its series of processes.
    for (const std::string& form : {name.empty() ? "unnamed" : name, name + " (named)"}) {
      if (form == "process") continue;
      if (const std::optional<uint32_t> series = Claim(form, /*spare=*/1))
        return by_name_[name] = *series;
    }
    NoteOnce({.code = Notice::Code::kTooManyStepNames, .subject = kOtherNames});
    MergeLabels({.attributes = {{"name", name}}}, labels);
    return Claim(kOtherNames, /*spare=*/0);
  }

  std::optional<uint32_t> Claim(const std::string& name, size_t spare) {
    const size_t before = series_->all().size();
    const std::optional<uint32_t> series = series_->Claim(name, /*named=*/true, spare);
    if (series == before) output_->Add(SeriesFound{*series, name, SeriesFound::Kind::kNamed});
    return series;
  }

  bool KeepsPace(int64_t time_ns) {
    if (time_ns - second_ns_ >= kSecond) {
      second_ns_ = time_ns;
      marks_in_second_ = 0;
    }
    if (++marks_in_second_ > kMostMarksInASecond && !std::exchange(is_muted_, true)) {
      invitations_ = {};
      NoteOnce({Notice::Code::kTooManyMarks});
    }
    return !is_muted_;
  }

  void NoteOnce(const Notice& notice) {
    if (noted_.insert(notice.code).second) output_->Add(notice);
  }

  SeriesNames* series_;
  RawEvents* output_;
  Invitations invitations_;
  absl::flat_hash_map<std::string, uint32_t> by_name_;
  std::map<Key, OpenStep> open_;
  std::set<Notice::Code> noted_;
  int64_t second_ns_ = 0;
  uint64_t marks_in_second_ = 0;
  bool is_muted_ = false;
};

}  // namespace

std::unique_ptr<BoundarySource> MakeNamedSteps(SeriesNames* series, RawEvents* output) {
  return std::make_unique<NamedSteps>(series, output);
}

}  // namespace stepscope
