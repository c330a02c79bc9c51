#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "base/text.h"
#include "exporter/formats/stack_pool.h"
#include "exporter/formats/writers.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

constexpr int kRowPixels = 18;
constexpr int kHeadingPixels = 48;
// Narrower frames would be under a pixel wide even after a zoom to a tenth.
constexpr double kNarrowestShare = 1.0 / 20'000;

// The recorder keeps no deeper stack.
constexpr int kDeepestDrawn = 1030;

// Each frame is an <svg> of its own, which clips its name. A viewer without scripts shows them all.
constexpr char kSvgStyleAndScript[] = R"(<style>
text { font: 12px sans-serif; fill: #1c2330; pointer-events: none }
rect { width: 100%; height: 100%; stroke: #fff } svg svg { cursor: pointer }
</style>
<script>
document.addEventListener("click", (event) => {
  const frames = [...document.querySelectorAll("svg svg")];
  const span = (frame) => frame.dataset.span.split(" ").map(Number);
  const [from, size] = span(event.target.closest("svg svg") ?? frames[0]);
  for (const frame of frames) {
    const [left, width] = span(frame);
    const start = Math.max((left - from) / size, 0);
    frame.setAttribute("x", `${100 * start}%`);
    frame.setAttribute("width", `${100 * Math.max(Math.min((left + width - from) / size, 1) - start, 0)}%`);
  }
});
</script>
)";

// XML also forbids the last two characters of the basic plane.
std::string XmlText(const std::string& text) {
  return absl::StrReplaceAll(
      Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\uFFFE", "?"}, {"\uFFFF", "?"}});
}

const char* ColorOfKind(v1::FunctionKind kind) {
  return kind == v1::FUNCTION_KIND_PYTHON   ? "#b5dcb0"
         : kind == v1::FUNCTION_KIND_NATIVE ? "#a9c9f5"
         : kind == v1::FUNCTION_KIND_KERNEL ? "#f5cf94"
                                            : "#d8dbe0";
}

class SvgWriter final : public FormatWriter {
 public:
  explicit SvgWriter(const WriterSetting& setting) : setting_(setting) {}

  void Add(const v1::Batch& batch) override {
    pool_.Begin(batch);
    for (const v1::Sample& sample : batch.samples()) {
      setting_.index->Split(sample, [&](const StepIndex::Piece& piece) {
        int64_t& sum_ns = own_ns_[pool_.StackOf(sample)];
        sum_ns = SaturatingSum(sum_ns, setting_.cpu_only ? piece.cpu_ns : piece.wall_ns);
      });
    }
  }

  void Finish() override {
    for (const auto& [stack, ns] : own_ns_) AddStack(stack, ns);
    v1::Function all;
    all.set_name("all");
    const int rows = nodes_[0].ns == 0 ? 0 : Draw(nodes_[0], all, 0, 0);
    *setting_.out
        << absl::StrFormat(
               R"(<svg xmlns="http://www.w3.org/2000/svg" width="100%%" height="%d">)"
               "\n%s"
               R"(<rect width="100%%" height="100%%" fill="#fff"/>)"
               R"(<text x="4" y="18" style="font-weight: bold">%s</text>)"
               R"(<text x="4" y="36">%s time of all threads, callers above their callees. Python is green, native code blue and the kernel orange. Click a frame to zoom.</text>)"
               "\n",
               kHeadingPixels + (rows + 1) * kRowPixels, kSvgStyleAndScript,
               XmlText(ValidUtf8(absl::StrJoin(setting_.index->run().command(), " "), 160)),
               setting_.cpu_only ? "CPU" : "Wall")
        << frames_ << "</svg>\n";
  }

 private:
  struct Node {
    int64_t ns = 0;
    std::map<uint32_t, size_t> children;  // By function.
  };

  void AddStack(uint32_t stack, int64_t ns) {
    size_t node = 0;
    nodes_[node].ns = SaturatingSum(nodes_[node].ns, ns);
    for (const uint32_t function : pool_.LocationsOf(stack)) {
      node = nodes_[node].children.try_emplace(function, nodes_.size()).first->second;
      if (node == nodes_.size()) nodes_.emplace_back();
      nodes_[node].ns = SaturatingSum(nodes_[node].ns, ns);
    }
  }

  // Returns the number of rows down to its deepest callee.
  // NOLINTNEXTLINE(misc-no-recursion): kDeepestDrawn bounds it.
  int Draw(const Node& node, const v1::Function& function, double left, int depth) {
    const double share = ShareOf(node);
    const std::string& file = function.file().empty() ? function.module() : function.file();
    absl::StrAppendFormat(
        &frames_,
        R"(<svg x="%.4f%%" y="%d" width="%.4f%%" height="%d" data-span="%.7f %.7f">)"
        R"(<title>%s&#10;%s, %.2f%%%s</title><rect width="100%%" height="100%%" fill="%s"/><text x="3" y="13">%s</text></svg>)"
        "\n",
        100 * left, kHeadingPixels + depth * kRowPixels, 100 * share, kRowPixels, left, share,
        XmlText(function.name()), FormatDuration(node.ns), 100 * share,
        file.empty() ? "" : "&#10;" + XmlText(file), ColorOfKind(function.kind()),
        XmlText(ValidUtf8(function.name(), 160)));
    std::vector<std::pair<uint32_t, size_t>> children(node.children.begin(), node.children.end());
    std::ranges::stable_sort(children, {}, [&](const auto& child) -> const std::string& {
      return pool_.functions()[child.first].name();
    });
    int rows = depth + 1;
    for (const auto& [callee, child] : children) {
      if (ShareOf(nodes_[child]) >= kNarrowestShare && depth < kDeepestDrawn)
        rows = std::max(rows, Draw(nodes_[child], pool_.functions()[callee], left, depth + 1));
      left += ShareOf(nodes_[child]);
    }
    return rows;
  }

  double ShareOf(const Node& node) const {
    return static_cast<double>(node.ns) / static_cast<double>(nodes_[0].ns);
  }

  const WriterSetting setting_;
  StackPool pool_{/*with_lines=*/false};
  std::map<uint32_t, int64_t> own_ns_;  // By stack.
  std::vector<Node> nodes_ = {Node()};
  std::string frames_;
};

}  // namespace

std::unique_ptr<FormatWriter> MakeSvgWriter(const WriterSetting& setting) {
  return std::make_unique<SvgWriter>(setting);
}

}  // namespace stepscope
