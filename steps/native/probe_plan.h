#ifndef STEPSCOPE_STEPS_NATIVE_PROBE_PLAN_H_
#define STEPSCOPE_STEPS_NATIVE_PROBE_PLAN_H_

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "collector/elf/module.h"
#include "steps/native/step_function.h"
#include "steps/step_spec.h"

namespace stepscope {

inline constexpr char kGoRefusal[] =
    "Go moves its stacks between threads, so its calls cannot be followed; use --window";

// Where a module needs probes, and what a hit at each means.
struct ProbePlan {
  // With no part to play, a site is a return address of a function that may end in a tail call.
  struct Site {
    std::vector<StepFunctionPtr> enters;
    std::vector<StepFunctionPtr> returns_from;
    bool catches = false;
  };

  std::map<uint64_t, Site> sites;  // By address.
  std::set<uint64_t> callers;      // The return addresses that sites stand for.
  std::vector<StepFunctionPtr> functions;
  std::map<uint32_t, std::string> refusals;  // By series: why a match cannot be probed.

  // Some site is from an address that a user or a target has given.
  bool has_given_sites = false;
  // The sites may be from symbols that neither root nor the file's owner has supplied.
  bool has_foreign_symbols = false;

  // Adds a site for a return address, if decoding its function reaches a call that ends there.
  void AddCaller(const Module& module, uint64_t return_address);
};

// Every site is the start of an instruction: a symbol's, or one that decoding from it has reached.
// `catches_at_stubs` is for a user who may not probe the C++ library itself.
ProbePlan PlanProbes(const Module& module, std::span<const StepSpec> specs,
                     bool catches_at_stubs = false);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_PROBE_PLAN_H_
