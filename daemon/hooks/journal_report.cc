#include "daemon/hooks/journal_report.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/systemd.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

std::string Figures(const v1::Stage& stage) {
  const auto share = [](double part) { return Share(part, 1); };
  return absl::StrCat("stage ", stage.name(), ": ",
                      stage.has_items_per_second()
                          ? absl::StrFormat("%.4g items/s, %s an item", stage.items_per_second(),
                                            Time(static_cast<double>(stage.item_ns())))
                          : "items not counted",
                      ", concurrency ", stage.concurrency(), ", busy ", share(stage.busy()),
                      ", starved ", share(stage.starved()), ", held back ",
                      share(stage.held_back()), "; CPU ", share(stage.cpu()), ", GIL ",
                      share(stage.gil()), ", I/O ", share(stage.io()), ", lock ",
                      share(stage.lock()), ", run queue ", share(stage.run_queue()));
}

class JournalReport final : public BatchSink {
 public:
  absl::Status Write(const v1::Batch& batch) override {
    for (const v1::Finding& finding : batch.analysis().findings()) {
      if (finding.kind() != v1::Finding::KIND_PIPELINE ||
          std::ranges::count(batch.analysis().raised(), finding.id()) == 0) {
        continue;
      }
      const std::string label =
          absl::StrCat("run ", batch.run().id(), " of process ", batch.run().pid(), ": ");
      Log(Severity::kInfo, label + finding.text());
      for (const v1::Stage& stage : finding.stages()) Log(Severity::kInfo, label + Figures(stage));
    }
    return absl::OkStatus();
  }
};

}  // namespace

std::shared_ptr<BatchSink> MakeJournalReport() { return std::make_shared<JournalReport>(); }

}  // namespace stepscope
