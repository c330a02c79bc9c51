#ifndef STEPSCOPE_PROFILE_EXPLANATION_H_
#define STEPSCOPE_PROFILE_EXPLANATION_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "profile/code_paths.h"
#include "profile/reasons.h"
#include "profile/time_breakdown.h"
#include "proto/findings.pb.h"

namespace stepscope {

// Where one thread spends extra time.
struct Culprit {
  v1::Reason reason = v1::REASON_UNSPECIFIED;
  double extra_ns = 0;
  // The functions that each hold over half of it, outermost first.
  std::vector<CodeSite> sites;
  // The part of it that is in the main site, with its callees, and a usual step's time there.
  double main_site_ns = 0;
  double main_site_usual_ns = 0;
  // The largest callees of the last site, with their shares of its time.
  std::vector<std::pair<CodeSite, double>> parts;
  ThreadExample example;
};

// What makes some steps longer than others. Times are those of one step.
struct Explanation {
  double extra_ns = 0;
  // Those that add time, the largest first.
  std::vector<std::pair<v1::Reason, double>> reasons;
  // For the reason that adds most.
  Culprit own;
  // The thread that is waited for, if half of that time has a known cause.
  std::optional<Culprit> cause;
  // The outermost function that holds most of the extra time, and that the other steps hardly call.
  // If the job's code goes on from there into a common helper, it is the last before that helper.
  std::optional<CodeSite> entry;
  // The other steps hardly do this at all, so that it is not just more of the same.
  bool is_distinct = false;
  bool for_peer = false;

  // The thread that does what takes the time.
  const Culprit& root() const { return cause ? *cause : own; }
  // The cause is another task of the step's own thread.
  bool is_behind_task() const {
    return cause && IsSuspended(own.reason) && cause->example.thread != nullptr &&
           own.example.thread != nullptr &&
           cause->example.thread->tid() == own.example.thread->tid();
  }
  // It may only have had nothing to do.
  bool may_be_idle() const { return MayBeIdle(root().reason); }
};

// The one answer to "why are these steps slower?", which every surface shows. `usual` may be empty,
// to explain all of `slow`.
Explanation Explain(const TimeBreakdown& slow, const TimeBreakdown& usual, const CodePaths& paths);

// The innermost of the most relevant sites. Null if none has a name.
const CodeSite* MainSite(const std::vector<CodeSite>& sites, const CodePaths& paths);
// The innermost Python function of a package among the sites after `outer`. Null if there is none.
const CodeSite* LibrarySite(const std::vector<CodeSite>& sites, const CodeSite* outer,
                            const CodePaths& paths);
// The one place to name. It is in a library if the job's own code does nothing unusual.
std::optional<CodeSite> CulpritSite(const Explanation& explanation, const CodePaths& paths);

// The same for steps that are slow in the same way, in any run.
std::string SignatureOf(const Explanation& explanation, const CodePaths& paths);
// The job's function that has nearly all of the extra time below a rare entry, or nothing. It tells
// apart the hooks that one dispatcher calls.
std::string SoleCauseOf(const Explanation& explanation, const CodePaths& paths);

v1::Activity ActivityOf(const Culprit& culprit, const CodePaths& paths);

// Adds the culprit and the chain to a Finding or a StepExplanation.
template <typename Message>
void AddEvidence(const Explanation& explanation, const CodePaths& paths, Message* message) {
  if (const std::optional<CodeSite> site = CulpritSite(explanation, paths))
    *message->mutable_culprit() = paths.PlaceOf(*site);
  *message->add_chain() = ActivityOf(explanation.own, paths);
  if (explanation.cause) *message->add_chain() = ActivityOf(*explanation.cause, paths);
}

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_EXPLANATION_H_
