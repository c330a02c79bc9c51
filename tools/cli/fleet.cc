#include "tools/cli/fleet.h"

#include <cstdlib>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "exporter/client.h"
#include "exporter/recording.h"
#include "proto/fleet.grpc.pb.h"
#include "proto/query.grpc.pb.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

constexpr int64_t kCallTimeoutNs = 60 * kSecond;
constexpr char kDefaultAddress[] = "127.0.0.1:7410";

void DefaultFrom(const char* variable, std::string* value) {
  if (const char* set = std::getenv(variable); set != nullptr && value->empty()) *value = set;
}

// A call that changes nothing goes on to the other addresses if one is down.
template <typename Service, typename Request, typename Response>
absl::StatusOr<Response> Ask(Client* client,
                             grpc::Status (Service::Stub::*method)(grpc::ClientContext*,
                                                                   const Request&, Response*),
                             const Request& request, bool may_repeat = true) {
  absl::Status status;
  for (size_t left = may_repeat ? client->address_count() : 1; left > 0; --left) {
    Client::Call call(client, kCallTimeoutNs);
    Response response;
    status = call.Finish((*call.Stub<Service>().*method)(call.context(), request, &response));
    if (status.ok()) return response;
    if (!absl::IsUnavailable(status)) break;
  }
  return status;
}

absl::StatusOr<v1::ListNodesResponse> AskForNodes(Client* client, const std::string& name,
                                                  int64_t offset = 0) {
  v1::ListNodesRequest request;
  request.set_name(name);
  request.set_offset(offset);
  request.set_limit(UINT32_MAX);
  return Ask<v1::FleetService>(client, &v1::FleetService::Stub::ListNodes, request);
}

}  // namespace

void FleetOptions::AddNodeTo(FlagSet& flags) {
  flags.AddString("--node NAME", "on this node, through the orchestrator", &node);
  AddTo(flags);
}

void FleetOptions::AddTo(FlagSet& flags) {
  flags.Add("--orchestrator HOST:PORT",
            absl::StrCat("its gRPC address ($STEPSCOPE_ORCHESTRATOR, or ", kDefaultAddress, ")"),
            AddressesSetter(&client.addresses));
  flags.AddString("--token-file FILE", "holds a token for it ($STEPSCOPE_TOKEN is the token)",
                  &client.token_file);
  flags.AddSwitch("--tls", "use TLS, and trust the system's authorities", &client.tls);
  flags.AddString("--tls-ca FILE", "use TLS, and trust this one ($STEPSCOPE_TLS_CA)",
                  &client.tls_files.ca);
  flags.AddString("--tls-cert FILE", "for mutual TLS ($STEPSCOPE_TLS_CERT)",
                  &client.tls_files.certificate);
  flags.AddString("--tls-key FILE", "its key ($STEPSCOPE_TLS_KEY)", &client.tls_files.key);
}

absl::Status FleetOptions::CheckUnused() const {
  if (client == ClientOptions()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the options for an orchestrator need --node; add it. Runs on this host go where its "
      "daemon's "
      "config says");
}

absl::StatusOr<std::unique_ptr<Fleet>> Fleet::Connect(FleetOptions options) {
  UseSystemResolver();
  ClientOptions& client = options.client;
  DefaultFrom("STEPSCOPE_ORCHESTRATOR", &client.addresses);
  DefaultFrom("STEPSCOPE_TOKEN", &client.token);
  DefaultFrom("STEPSCOPE_TLS_CA", &client.tls_files.ca);
  DefaultFrom("STEPSCOPE_TLS_CERT", &client.tls_files.certificate);
  DefaultFrom("STEPSCOPE_TLS_KEY", &client.tls_files.key);
  if (client.addresses.empty()) client.addresses = kDefaultAddress;
  std::unique_ptr<Fleet> fleet(new Fleet());
  fleet->node_ = Printable(options.node);
  ASSIGN_OR_RETURN(fleet->client_, Client::Create(std::move(client)));
  return fleet;
}

Fleet::~Fleet() = default;

void Fleet::Cancel() { client_->Cancel(); }

absl::StatusOr<std::string> Fleet::NodesTable() {
  Table table({"NODE", "STATE", "ATTACH", ">RUNS", ">SPOOL", ">DROPPED", "VERSION", "KERNEL"});
  v1::ListNodesResponse page;
  do {
    ASSIGN_OR_RETURN(
        page, AskForNodes(client_.get(), "",
                          static_cast<int64_t>(page.pagination().offset()) + page.nodes_size()));
    for (const v1::Node& node : page.nodes()) {
      const v1::NodeStatus& status = node.status();
      table.Add({status.name(), node.connected() ? "connected" : "gone",
                 status.allows_attach() ? "allowed" : "off", absl::StrCat(status.runs_size()),
                 FormatBytes(status.spool_bytes()), FormatCount(status.dropped_batch_count()),
                 status.profiler_version(), status.kernel_release()});
    }
  } while (page.pagination().has_more() && !page.nodes().empty());
  return table.empty()
             ? "No daemon has connected. Set address under [orchestrator] in their config.\n"
             : table.Render("");
}

absl::StatusOr<v1::AttachmentList> Fleet::List() {
  ASSIGN_OR_RETURN(const v1::ListNodesResponse nodes, AskForNodes(client_.get(), node_));
  v1::AttachmentList list;
  for (const v1::Node& node : nodes.nodes()) {
    if (!node.connected()) {
      return absl::UnavailableError(absl::StrCat(
          "node ", node_, " is not connected; check its stepscoped and that one's log"));
    }
    for (const v1::Run& run : node.status().runs()) {
      ASSIGN_OR_RETURN(v1::Progress progress, ProgressOf(run.id()));
      *progress.mutable_run() = run;
      progress.set_hz(run.hz());
      if (!progress.has_end()) *list.add_attachments() = std::move(progress);
    }
  }
  return list;
}

absl::StatusOr<v1::Progress> Fleet::Attach(int32_t pid, const v1::AttachRequest& options) {
  // It finds an address that works. A token that may only attach is refused it, and that is as
  // good.
  if (client_->address_count() > 1) AskForNodes(client_.get(), node_).IgnoreError();
  v1::NodeAttachRequest request;
  request.set_node(node_);
  request.set_pid(pid);
  *request.mutable_options() = options;
  ASSIGN_OR_RETURN(const v1::NodeAttachResponse response,
                   Ask<v1::FleetService>(client_.get(), &v1::FleetService::Stub::Attach, request,
                                         /*may_repeat=*/false));
  return response.attachment();
}

absl::StatusOr<v1::AttachmentList> Fleet::Detach(int32_t pid, const std::string& run_id) {
  v1::NodeDetachRequest request;
  request.set_node(node_);
  request.set_pid(pid);
  request.set_run_id(run_id);
  ASSIGN_OR_RETURN(const v1::NodeDetachResponse response,
                   Ask<v1::FleetService>(client_.get(), &v1::FleetService::Stub::Detach, request));
  v1::AttachmentList list;
  *list.mutable_attachments() = response.attachments();
  return list;
}

absl::StatusOr<v1::Progress> Fleet::ProgressOf(const std::string& run_id) {
  v1::GetRunRequest request;
  request.set_run_id(run_id);
  const absl::StatusOr<v1::GetRunResponse> response =
      Ask<v1::QueryService>(client_.get(), &v1::QueryService::Stub::GetRun, request);
  v1::Progress progress;
  if (absl::IsNotFound(response.status())) return progress;  // Its first batch is on the way.
  RETURN_IF_ERROR(response.status());
  const v1::StoredRun& run = response->run();
  *progress.mutable_run() = run.info();
  *progress.mutable_summary() = run.summary();
  progress.set_elapsed_ns(run.summary().duration_ns());
  progress.set_last_step_wall_ns(run.summary().latest_step().wall_ns());
  if (run.has_end()) *progress.mutable_end() = run.end();
  return progress;
}

absl::Status Fleet::Fetch(const std::string& run_id, UniqueFd file) {
  RETURN_IF_ERROR(ProgressOf(run_id).status());  // It finds an address that works.
  v1::ReadBatchesRequest request;
  request.set_run_id(run_id);
  Client::Call call(client_.get(), 0);
  const auto stub = call.Stub<v1::QueryService>();
  const auto reader = stub->ReadBatches(call.context(), request);
  const std::unique_ptr<BatchSink> recording = MakeRecordingWriter(std::move(file));
  absl::Status written = absl::NotFoundError(
      "retention has taken all of the run's batches; the API still has its summary and rollups");
  for (v1::Batch batch; reader->Read(&batch);) {
    written = recording->Write(batch);
    if (!written.ok()) return written;
  }
  RETURN_IF_ERROR(call.Finish(reader->Finish()));
  return written;
}

}  // namespace stepscope
