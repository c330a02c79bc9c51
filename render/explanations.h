#ifndef STEPSCOPE_RENDER_EXPLANATIONS_H_
#define STEPSCOPE_RENDER_EXPLANATIONS_H_

#include <string>

#include "profile/code_paths.h"
#include "profile/explanation.h"
#include "proto/findings.pb.h"

namespace stepscope {

// What follows a subject: "is sleeping in load (train.py:29)", or "waits for process 4243, which
// is ...".
std::string Predicate(const Explanation& explanation, const CodePaths& paths);

// Adds the explanation to a finding, as sentences after its text and as evidence. `subject` goes
// on from that text: " It", or ", and for 3 ms of that it".
void AddExplanation(const Explanation& explanation, const CodePaths& paths, v1::Finding* finding,
                    absl::string_view subject = " It");

// What to try against steps that are slow in this way. It may be empty.
std::string AdviceFor(const Explanation& explanation, const CodePaths& paths);

std::string AdviceOnBlockedLoop(const std::string& function);

// For a table: "+740 ms in save_checkpoint". Empty if the step is about as long as usual.
std::string InBrief(const v1::StepExplanation& explanation);

}  // namespace stepscope

#endif  // STEPSCOPE_RENDER_EXPLANATIONS_H_
