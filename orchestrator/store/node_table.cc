#include "orchestrator/store/node_table.h"

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "orchestrator/store/paging.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/schema.h"

namespace stepscope {
namespace {

constexpr int64_t kForgetNodeNs = kSecond * 7 * 24 * 3600;
constexpr int64_t kForgetCommandNs = 60 * kSecond;

// Of a row of `nodes`.
std::string IsConnected() {
  return absl::StrCat("holder IN (SELECT holder FROM holders WHERE seen_ns > $NOW - ",
                      kHolderTimeoutNs, ")");
}

// A node that has come back as another instance is listed once.
std::string IsListed() {
  return absl::StrCat("(", IsConnected(),
                      " OR NOT EXISTS (SELECT 1 FROM nodes newer WHERE newer.name = nodes.name AND "
                      "(newer.updated_ns > nodes.updated_ns OR ",
                      IsConnected(), ")))");
}

absl::Status NoSuchNode(Sql& sql, const std::string& name) {
  NearNames near(name);
  RETURN_IF_ERROR(sql.Query("SELECT DISTINCT name FROM nodes", {},
                            [&](const Sql::Row& row) { near.Offer(row.Bytes(0)); }));
  return absl::NotFoundError(absl::StrCat("there is no node '", ValidUtf8(name, 80), "'; ",
                                          near.Suggestion("stepscope nodes lists them")));
}

}  // namespace

absl::Status ShowHolderAlive(Sql& sql, int64_t holder) {
  RETURN_IF_ERROR(sql.LockOutOthers(kHolderLock));
  RETURN_IF_ERROR(sql.Run(
      "INSERT INTO holders VALUES (?, $NOW) ON CONFLICT (holder) DO UPDATE SET seen_ns = $NOW",
      {holder}));
  RETURN_IF_ERROR(sql.Run("DELETE FROM holders WHERE seen_ns < $NOW - ?", {kForgetCommandNs}));
  RETURN_IF_ERROR(sql.Run("DELETE FROM commands WHERE deadline_ns < $NOW - ?", {kForgetCommandNs}));
  return sql.Run(
      absl::StrCat("DELETE FROM nodes WHERE updated_ns < $NOW - ? AND NOT ", IsConnected()),
      {kForgetNodeNs});
}

absl::Status RemoveHolder(Sql& sql, int64_t holder) {
  return sql.Run("DELETE FROM holders WHERE holder = ?", {holder});
}

absl::Status SaveNode(Sql& sql, int64_t holder, int64_t stream, bool is_new,
                      const v1::NodeStatus& status) {
  if (is_new) {
    RETURN_IF_ERROR(sql.Run(
        absl::StrCat("DELETE FROM nodes WHERE name = ? AND instance <> ? AND NOT ", IsConnected()),
        {status.name(), status.instance()}));
  }
  return sql.Run(
      "INSERT INTO nodes VALUES (?, ?, ?, ?, $NOW, ?) ON CONFLICT (name, instance) DO UPDATE SET "
      "holder = excluded.holder, stream = excluded.stream, updated_ns = excluded.updated_ns, "
      "status = excluded.status WHERE nodes.stream = excluded.stream OR ? = 1",
      {status.name(), status.instance(), holder, stream, Sql::Blob{WithChecksum(status)},
       int64_t{is_new && holder != 0}});
}

absl::StatusOr<int64_t> CountConnectedNodes(Sql& sql) {
  return sql.Integer("SELECT count(*) FROM nodes WHERE " + IsConnected());
}

absl::Status ListNodes(Sql& sql, const v1::ListNodesRequest& request, size_t room,
                       v1::ListNodesResponse* response) {
  std::string from = " FROM nodes WHERE " + IsListed();
  Sql::Values values;
  if (!request.name().empty()) {
    from += " AND name = ?";
    values.emplace_back(request.name());
  }
  ASSIGN_OR_RETURN(const int64_t total, sql.Integer("SELECT count(*)" + from, values));
  if (total == 0 && !request.name().empty()) return NoSuchNode(sql, request.name());
  const Page page = Paginate(request, total, response->mutable_pagination());
  values.insert(values.end(), {page.limit, std::min(page.offset, total)});
  absl::Status parsed;
  ReplyRoom reply(room);
  RETURN_IF_ERROR(sql.Query(absl::StrCat("SELECT status, updated_ns, ", IsConnected(), from,
                                         " ORDER BY name, instance LIMIT ? OFFSET ?"),
                            values, [&](const Sql::Row& row) {
                              v1::Node& node = *response->add_nodes();
                              parsed.Update(ParseStored(row.Bytes(0), node.mutable_status()));
                              node.set_updated_unix_ns(row.Integer(1));
                              node.set_connected(row.Integer(2) != 0);
                              reply.Fits(response->mutable_nodes(), response->mutable_pagination());
                            }));
  return parsed;
}

absl::StatusOr<int64_t> PostCommand(Sql& sql, const std::string& node,
                                    const v1::NodeCommand& command, int64_t timeout_ns) {
  int known = 0;
  int connected = 0;
  int64_t holder = 0;
  int64_t stream = 0;
  v1::NodeStatus status;
  RETURN_IF_ERROR(sql.Query(
      absl::StrCat("SELECT holder, stream, status, ", IsConnected(), " FROM nodes WHERE name = ?"),
      {node}, [&](const Sql::Row& row) {
        ++known;
        if (row.Integer(3) == 0 || !ParseStored(row.Bytes(2), &status).ok()) return;
        ++connected;
        holder = row.Integer(0);
        stream = row.Integer(1);
      }));
  if (known == 0) return NoSuchNode(sql, node);
  const auto refuse = [&](absl::string_view why) {
    return absl::FailedPreconditionError(absl::StrCat("node ", node, why));
  };
  if (connected == 0) return refuse(" is not connected; check its stepscoped and that one's log");
  if (connected > 1)
    return refuse(" is more than one daemon; give each its own node under [orchestrator]");
  if (!status.allows_attach()) {
    return refuse(
        " takes no commands from its orchestrator; set allow_attach = yes under [orchestrator] in "
        "its config");
  }
  return sql.Integer(
      "INSERT INTO commands (holder, stream, deadline_ns, request, result) "
      "VALUES (?, ?, $NOW + ?, ?, ?) RETURNING command",
      {holder, stream, timeout_ns, Sql::Blob{WithChecksum(command)}, Sql::Blob{}});
}

absl::StatusOr<bool> HasCommands(Sql& sql, int64_t holder) {
  return sql.Integer("SELECT 1 FROM commands WHERE holder = ? AND deadline_ns > $NOW LIMIT 1",
                     {holder});
}

absl::StatusOr<std::vector<TakenCommand>> TakeCommands(Sql& sql, int64_t holder) {
  std::vector<TakenCommand> taken;
  absl::Status parsed;
  RETURN_IF_ERROR(sql.Query(
      "UPDATE commands SET holder = 0 WHERE holder = ? AND deadline_ns > $NOW "
      "RETURNING command, stream, request",
      {holder}, [&](const Sql::Row& row) {
        v1::NodeCommand& command = taken.emplace_back(TakenCommand{row.Integer(1)}).command;
        parsed.Update(ParseStored(row.Bytes(2), &command));
        command.set_id(row.Integer(0));
      }));
  RETURN_IF_ERROR(parsed);
  return taken;
}

absl::Status PostResult(Sql& sql, int64_t stream, const v1::CommandResult& result) {
  return sql.Run("UPDATE commands SET result = ? WHERE command = ? AND stream = ?",
                 {Sql::Blob{WithChecksum(result)}, static_cast<int64_t>(result.id()), stream});
}

absl::Status ReadResult(Sql& sql, int64_t command, v1::CommandResult* result) {
  absl::Status parsed;
  RETURN_IF_ERROR(
      sql.Query("SELECT result FROM commands WHERE command = ?", {command},
                [&](const Sql::Row& row) { parsed = ParseStored(row.Bytes(0), result); }));
  return parsed;
}

}  // namespace stepscope
