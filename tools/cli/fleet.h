#ifndef STEPSCOPE_TOOLS_CLI_FLEET_H_
#define STEPSCOPE_TOOLS_CLI_FLEET_H_

// The commands' side of an orchestrator: nodes, and attach, detach, list and fetch through it.
#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "base/flags.h"
#include "exporter/client_options.h"
#include "proto/control.pb.h"

namespace stepscope {

class Client;

struct FleetOptions {
  // The flags write into this object.
  void AddTo(FlagSet& flags);
  void AddNodeTo(FlagSet& flags);
  // An error if options for an orchestrator were given without --node.
  absl::Status CheckUnused() const;

  std::string node;
  ClientOptions client;
};

class Fleet {
 public:
  // What the options leave out comes from STEPSCOPE_ORCHESTRATOR, STEPSCOPE_TOKEN and so on.
  static absl::StatusOr<std::unique_ptr<Fleet>> Connect(FleetOptions options);
  ~Fleet();

  // For any thread. It ends the calls under way, and all later ones.
  void Cancel();

  absl::StatusOr<std::string> NodesTable();
  // Those of the options' node. Of each it knows only the run and the summary.
  absl::StatusOr<v1::AttachmentList> List();
  absl::StatusOr<v1::Progress> Attach(int32_t pid, const v1::AttachRequest& request);
  absl::StatusOr<v1::AttachmentList> Detach(int32_t pid, const std::string& run_id);
  // As far as the orchestrator knows.
  absl::StatusOr<v1::Progress> ProgressOf(const std::string& run_id);
  // Writes the run's batches as a recording.
  absl::Status Fetch(const std::string& run_id, UniqueFd file);

 private:
  Fleet() = default;

  std::string node_;
  std::unique_ptr<Client> client_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_FLEET_H_
