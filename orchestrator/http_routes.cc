#include "orchestrator/http_routes.h"

#include <google/protobuf/util/json_util.h>

#include <atomic>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/http_post.h"
#include "base/status.h"
#include "base/text.h"
#include "dashboard/files.h"
#include "orchestrator/parameters.h"
#include "proto/json.h"

namespace stepscope {
namespace {

constexpr size_t kReplyRoom = 32 << 20;
// The server cannot tell when a caller has gone.
constexpr int64_t kLongestCallNs = 120 * kSecond;
// Half of the server's threads.
constexpr int kMaxSlowCalls = 32;

using Handler = absl::StatusOr<HttpReply> (*)(Api&, const Call&, const Parameters&,
                                              const std::string& body);

struct Route {
  const char* method;
  const char* path;  // Below /api/v1/. A part that begins with a colon is that parameter.
  Handler handler;
  bool is_slow = false;
};

template <typename Request, typename Response>
absl::StatusOr<HttpReply> Invoke(absl::Status (Api::*method)(const Call&, const Request&,
                                                             Response*),
                                 Api& api, const Call& call, const Parameters& parameters,
                                 const std::string& body) {
  google::protobuf::Arena arena;
  auto* request = google::protobuf::Arena::CreateMessage<Request>(&arena);
  auto* response = google::protobuf::Arena::CreateMessage<Response>(&arena);
  if (!body.empty()) {
    if (const auto parsed = google::protobuf::util::JsonStringToMessage(body, request);
        !parsed.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the body does not parse (", ValidUtf8(parsed.message().ToString(), 200),
                       "); send a ", Request::descriptor()->full_name(), " as JSON"));
    }
  }
  RETURN_IF_ERROR(SetFields(parameters, request));
  RETURN_IF_ERROR((api.*method)(call, *request, response));
  return HttpReply{200, "application/json", ToJson(*response) + "\n"};
}

absl::StatusOr<HttpReply> Export(Api& api, const Call& call, const Parameters& parameters,
                                 const std::string& /*body*/) {
  v1::ExportRequest request;
  RETURN_IF_ERROR(SetFields(parameters, &request));
  ASSIGN_OR_RETURN(Download file, api.Export(call, request));
  return HttpReply{200, "application/octet-stream", std::move(file.bytes), file.file_name};
}

template <auto kMethod>
constexpr Handler kTo =
    [](Api& api, const Call& call, const Parameters& parameters, const std::string& body) {
      return Invoke(kMethod, api, call, parameters, body);
    };

constexpr Route kRoutes[] = {
    {"GET", "runs", kTo<&Api::ListRuns>},
    {"GET", "runs/:runId", kTo<&Api::GetRun>},
    {"GET", "runs/:runId/steps", kTo<&Api::ListSteps>},
    {"GET", "runs/:runId/steps/:index", kTo<&Api::GetStep>},
    {"GET", "runs/:runId/profile", kTo<&Api::GetProfile>, true},
    {"GET", "runs/:runId/findings", kTo<&Api::ListFindings>},
    {"GET", "runs/:runId/gaps", kTo<&Api::ListGaps>},
    {"GET", "runs/:runId/rollups", kTo<&Api::ListRollups>},
    {"GET", "runs/:runId/chart", kTo<&Api::GetChart>},
    {"GET", "runs/:runId/typical", kTo<&Api::GetTypical>},
    {"GET", "runs/:runId/timeline", kTo<&Api::GetTimeline>, true},
    {"GET", "runs/:runId/resources", kTo<&Api::GetResources>, true},
    {"GET", "runs/:runId/explanation", kTo<&Api::ExplainSteps>, true},
    {"GET", "runs/:runId/export", Export, true},
    {"GET", "compare", kTo<&Api::Compare>, true},
    {"GET", "jobs", kTo<&Api::ListJobs>},
    {"GET", "jobs/:job", kTo<&Api::GetJob>},
    {"GET", "jobs/:job/steps", kTo<&Api::ListSteps>},
    {"GET", "jobs/:job/profile", kTo<&Api::GetProfile>, true},
    {"GET", "jobs/:job/findings", kTo<&Api::ListFindings>, true},
    {"GET", "jobs/:job/chart", kTo<&Api::GetChart>, true},
    {"GET", "session", kTo<&Api::GetSession>},
    {"GET", "events", kTo<&Api::ListEvents>, true},
    {"GET", "nodes", kTo<&Api::ListNodes>},
    {"GET", "nodes/:node/processes", kTo<&Api::ListProcesses>, true},
    {"POST", "nodes/:node/attach", kTo<&Api::Attach>, true},
    {"POST", "nodes/:node/detach", kTo<&Api::Detach>, true},
};

// A part is decoded only once it has been split off, since a job's name may have a slash.
std::optional<Parameters> Match(const Route& route, absl::string_view path) {
  if (!absl::ConsumePrefix(&path, "/api/v1/")) return std::nullopt;
  const std::vector<absl::string_view> wanted = absl::StrSplit(route.path, '/');
  const std::vector<absl::string_view> given = absl::StrSplit(absl::StripSuffix(path, "/"), '/');
  if (wanted.size() != given.size()) return std::nullopt;
  Parameters parameters;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i][0] == ':' && !given[i].empty()) {
      parameters.emplace_back(wanted[i].substr(1), PercentDecoded(given[i]));
    } else if (wanted[i] != given[i]) {
      return std::nullopt;
    }
  }
  return parameters;
}

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kFailedPrecondition:
      return 409;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

HttpReply ReplyFor(const absl::Status& error) {
  return ErrorReply(HttpStatusOf(error.code()), error.message());
}

HttpReply Follow(const Route& route, Parameters parameters, absl::string_view query, Api& api,
                 const HttpRequest& request) {
  static std::atomic<int> slow_calls = 0;  // Orders nothing else.
  const int slow = slow_calls += int{route.is_slow};
  const absl::Cleanup leave = [&] { slow_calls -= int{route.is_slow}; };
  if (route.is_slow && slow > kMaxSlowCalls)
    return ErrorReply(429, "too many calls are waiting; try again later, or use gRPC");
  const std::string spaced = absl::StrReplaceAll(query, {{"+", " "}});
  for (const absl::string_view pair : absl::StrSplit(spaced, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(pair, absl::MaxSplits('=', 1));
    parameters.emplace_back(PercentDecoded(parts.first), PercentDecoded(parts.second));
  }
  const int64_t deadline_ns = MonotonicNow() + kLongestCallNs;
  const Call call{request.credentials, kReplyRoom, [=] { return MonotonicNow() > deadline_ns; }};
  absl::StatusOr<HttpReply> reply = route.handler(api, call, parameters, request.body);
  return reply.ok() ? *std::move(reply) : ReplyFor(reply.status());
}

// What is not below /api/v1/.
std::optional<HttpReply> AnswerPage(Api& api, const std::string& path,
                                    const Credentials& credentials) {
  for (const DashboardFile& file : DashboardFiles()) {
    if (path == file.path) return HttpReply{200, file.content_type, std::string(file.bytes)};
  }
  if (path == "/healthz") {
    // It needs no token, so the cause goes only to the log.
    return api.Check().ok() ? HttpReply{200, "text/plain", "ok\n"}
                            : ErrorReply(503, "the database fails; see the orchestrator's log");
  }
  if (path == "/metrics") {
    absl::StatusOr<std::string> text = api.RenderMetrics({credentials});
    return text.ok() ? HttpReply{200, "text/plain; version=0.0.4; charset=utf-8", *std::move(text)}
                     : ReplyFor(text.status());
  }
  if (path != "/api/v1" && path != "/api/v1/") return std::nullopt;
  HttpReply list{200, "text/plain"};
  for (const Route& route : kRoutes)
    absl::StrAppend(&list.body, route.method, " /api/v1/", route.path, "\n");
  return list;
}

}  // namespace

HttpReply ErrorReply(int status, absl::string_view message) {
  v1::ErrorResponse error;
  error.set_error(Printable(message));
  return {status, "application/json", ToJson(error) + "\n"};
}

HttpReply Answer(Api& api, const HttpRequest& request) {
  const std::pair<std::string, std::string> target =
      absl::StrSplit(request.target, absl::MaxSplits('?', 1));
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  if (method == "GET") {
    if (std::optional<HttpReply> page = AnswerPage(api, target.first, request.credentials))
      return *std::move(page);
  }
  for (const Route& route : kRoutes) {
    std::optional<Parameters> parameters = Match(route, target.first);
    if (!parameters) continue;
    if (method != route.method)
      return ErrorReply(405, absl::StrCat("that is the wrong method; use ", route.method));
    return Follow(route, *std::move(parameters), target.second, api, request);
  }
  return ErrorReply(404, "no such route; GET /api/v1 lists the routes");
}

}  // namespace stepscope
