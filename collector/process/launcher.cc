#include "collector/process/launcher.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/host.h"
#include "base/text.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

constexpr size_t kMaxJobNameBytes = 256;

struct RankVariables {
  const char* rank;
  const char* world_size;
};
constexpr RankVariables kRankVariables[] = {{"RANK", "WORLD_SIZE"},
                                            {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                            {"PMIX_RANK", "SLURM_NTASKS"},
                                            {"PMI_RANK", "PMI_SIZE"},
                                            {"SLURM_PROCID", "SLURM_NTASKS"}};

std::string JobNameIn(std::span<const std::string> environment) {
  for (const char* name :
       {"TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}) {
    // Across nodes, torchrun's id is "none" unless the user gave one.
    const absl::string_view job = ValueIn(environment, name);
    if (!job.empty() && job != "none") return std::string(job);
  }
  // All ranks meet at one address, which no other job can have at the same time.
  const absl::string_view address = ValueIn(environment, "MASTER_ADDR");
  const absl::string_view port = ValueIn(environment, "MASTER_PORT");
  if (address.empty() || port.empty()) return "";
  if (ValueIn(environment, "RANK").empty() && ValueIn(environment, "LOCAL_RANK").empty()) return "";
  const bool is_local = IsOneOf(address, {"localhost", "::1"}) || absl::StartsWith(address, "127.");
  if (!is_local) return absl::StrCat(address, ":", port);
  // Each container has a loopback of its own, and its runtime sets this variable.
  const absl::string_view container = ValueIn(environment, "HOSTNAME");
  return absl::StrCat(container.empty() ? HostName() : std::string(container), ":", port);
}

}  // namespace

JobMembership JobMembership::In(std::span<const std::string> environment) {
  JobMembership found{ValidUtf8(JobNameIn(environment), kMaxJobNameBytes)};
  const auto take = [&](const RankVariables& names) {
    int32_t rank = 0;
    if (!absl::SimpleAtoi(ValueIn(environment, names.rank), &rank) || rank < 0) return false;
    found.rank = rank;
    if (uint32_t size = 0; absl::SimpleAtoi(ValueIn(environment, names.world_size), &size))
      found.world_size = size;
    return true;
  };
  for (const RankVariables& names : kRankVariables) {
    if (take(names)) return found;
    ++found.launcher_level;
  }
  // On other nodes, the rank depends on a count of processes that no variable gives.
  found.is_started_by_rank =
      ValueIn(environment, "NODE_RANK") == "0" && take({"LOCAL_RANK", "WORLD_SIZE"});
  return found;
}

JobMembership JobMembership::Of(int pid) { return In(ReadProcStrings(pid, "environ")); }

}  // namespace stepscope
