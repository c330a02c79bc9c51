#ifndef STEPSCOPE_ORCHESTRATOR_STORE_ATTEMPTS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_ATTEMPTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"
#include "orchestrator/store/run_row.h"
#include "proto/query.pb.h"

namespace stepscope {

// The runs of one job that belong together.
struct JobAttempt {
  v1::Attempt Describe() const;
  // Stays the same as further runs join it.
  int64_t key() const;

  int32_t number = 0;
  std::vector<RunRow> runs;  // In the order in which their processes began, without digests.
};

// Sorts a job's runs into attempts, oldest first. A new attempt begins with a process that began
// after all before it were last seen, or that has a rank which another has had:
//
//   rank 0   [-----]           [------------
//   rank 1    [-------------------------------    hangs, and nobody has killed it
//   rank 2    [----]
//   rank 1                      [-----------
//            attempt 1         attempt 2
//
// Owners are kept apart, since anyone can give a run any job's name.
std::vector<JobAttempt> SortIntoAttempts(std::vector<RunRow> runs);

// Of the job's newest 4,096 runs. It is an error if there are none.
absl::StatusOr<std::vector<JobAttempt>> ReadAttemptsByOwner(Sql& sql, const std::string& job);
// The same, but root's runs of a user's processes are in that user's attempt.
absl::StatusOr<std::vector<JobAttempt>> ReadAttempts(Sql& sql, const std::string& job);
// `number` is as in a request, and zero takes the latest.
absl::StatusOr<const JobAttempt*> FindAttempt(const std::vector<JobAttempt>& attempts,
                                              int32_t number);
absl::StatusOr<JobAttempt> ReadAttempt(Sql& sql, const std::string& job, int32_t number);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_ATTEMPTS_H_
