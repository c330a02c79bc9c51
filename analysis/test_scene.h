#ifndef STEPSCOPE_ANALYSIS_TEST_SCENE_H_
#define STEPSCOPE_ANALYSIS_TEST_SCENE_H_

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <vector>

#include "analysis/analyzer.h"
#include "analysis/conclusions.h"
#include "tests/support/scripted_run.h"

namespace stepscope {

// A scripted run, and its analysis.
struct Scene {
  using F = v1::Finding;

  explicit Scene(std::shared_ptr<CodePaths> paths = std::make_shared<CodePaths>())
      : analyzer(std::move(paths)) {}

  // Steps of 25 ms, and whatever `extra` adds to each.
  void Steps(int count, const std::function<void(int)>& extra) {
    for (int i = 0; i < count; ++i) {
      run.Do("main;read;nap", v1::REASON_SLEEP, 5);
      run.Do("main;train;burn", v1::REASON_CPU, 20);
      extra(i);
      run.EndStep();
    }
  }
  // Ends the run. It leaves out the finding that only says that nothing stands out.
  std::vector<F> Findings() {
    run.End();
    const v1::Analysis analysis = Conclude(analyzer.state());
    std::vector<F> findings(analysis.findings().begin(), analysis.findings().end());
    std::erase_if(findings, [](const F& finding) { return finding.kind() == F::KIND_TYPICAL; });
    return findings;
  }
  F OnlyFinding() {
    const std::vector<F> findings = Findings();
    for (size_t i = 1; i < findings.size(); ++i) ADD_FAILURE() << findings[i].text();
    return findings.empty() ? F() : findings[0];
  }

  Analyzer analyzer;
  std::vector<v1::Analysis> renewals;
  ScriptedRun run{[this](const v1::Batch& batch) {
    analyzer.Add(batch);
    if (auto analysis = analyzer.Renew()) renewals.push_back(*analysis);
  }};
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_TEST_SCENE_H_
