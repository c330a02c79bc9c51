#include <endian.h>
#include <libpq-fe.h>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "orchestrator/sql/database.h"

namespace stepscope {
namespace {

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

constexpr int kBinary = 1;
constexpr int kWriters = 4;
constexpr int64_t kStepRowBytes = 370;
// Those of bigint, text and bytea, in the order of Sql::Value.
constexpr Oid kTypes[] = {20, 25, 17};

// Each query is written for one index, and has to use it even while the statistics say that its
// table is empty. The timeouts keep an orchestrator that hangs from blocking the others for long.
constexpr char kSettings[] = R"sql(
  SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
  SET enable_hashjoin = off; SET enable_mergejoin = off; SET join_collapse_limit = 1;
  SET plan_cache_mode = force_generic_plan; SET max_parallel_workers_per_gather = 0;
  SET idle_in_transaction_session_timeout = '15s'; SET statement_timeout = '25s';
  SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
)sql";

std::string Translate(const std::string& sql) {
  const std::string plain = absl::StrReplaceAll(
      sql, {{"$NOW", "(CAST(extract(epoch FROM statement_timestamp()) * 1e6 AS BIGINT) * 1000)"},
            {"$FOR_UPDATE", "FOR UPDATE"},
            {"$STORED ", ""},
            {"$FIND", "strpos"},
            {"$KEY", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"},
            {"$ID", "BIGINT PRIMARY KEY"},
            {"$BLOB", "BYTEA"},
            {"$FILTER", ""},
            {"$CLUSTERED", ""}});
  std::string numbered;
  int count = 0;
  for (const char c : plain) numbered += c == '?' ? absl::StrCat("$", ++count) : std::string(1, c);
  return numbered;
}

absl::string_view BytesOf(const Sql::Value& value, uint64_t* room) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    *room = htobe64(*number);
    return {reinterpret_cast<const char*>(room), sizeof *room};
  }
  const auto* text = std::get_if<absl::string_view>(&value);
  const absl::string_view bytes = text != nullptr ? *text : std::get<Sql::Blob>(value).bytes;
  return bytes.empty() ? "" : bytes;  // A null pointer would give NULL.
}

void AppendBigEndian(uint64_t number, int bytes, std::string* out) {
  while (bytes-- > 0) out->push_back(static_cast<char>(number >> (8 * bytes)));
}

class PostgresRow final : public Sql::Row {
 public:
  PostgresRow(const PGresult* result, int row) : result_(result), row_(row) {}
  int64_t Integer(int column) const override {
    const absl::string_view bytes = Bytes(column);
    uint64_t number = !bytes.empty() && (bytes[0] & 0x80) != 0 ? UINT64_MAX : 0;
    for (const char byte : bytes) number = number << 8 | static_cast<unsigned char>(byte);
    return static_cast<int64_t>(number);
  }
  absl::string_view Bytes(int column) const override {
    return {PQgetvalue(result_, row_, column),
            static_cast<size_t>(PQgetlength(result_, row_, column))};
  }

 private:
  const PGresult* result_;
  int row_;
};

class Postgres final : public Sql {
 public:
  static absl::StatusOr<std::unique_ptr<Sql>> Open(const std::string& url) {
    // What the URL says overrides the options before it.
    const char* const keys[] = {
        "connect_timeout",           "keepalives_idle", "keepalives_interval", "tcp_user_timeout",
        "fallback_application_name", "dbname",          "client_encoding",     nullptr};
    const char* const values[] = {"5",         "10",        "5",    "30000",
                                  "stepscope", url.c_str(), "UTF8", nullptr};
    auto sql = std::make_unique<Postgres>();
    sql->connection_ = PQconnectdbParams(keys, values, /*expand_dbname=*/1);
    if (sql->IsBroken()) return sql->Error(nullptr);
    PQsetNoticeProcessor(sql->connection_, [](void*, const char*) {}, nullptr);
    const absl::string_view encoding = PQparameterStatus(sql->connection_, "server_encoding");
    if (encoding != "UTF8" && encoding != "SQL_ASCII") {
      return absl::FailedPreconditionError(absl::StrCat("the PostgreSQL database has the encoding ",
                                                        encoding, "; create one with UTF8"));
    }
    RETURN_IF_ERROR(sql->RunScript(kSettings));
    return sql;
  }

  ~Postgres() override { PQfinish(connection_); }

  absl::Status Query(const std::string& sql, const Values& values, Visitor visit) override {
    const int count = static_cast<int>(values.size());
    ASSIGN_OR_RETURN(const std::string name, Prepared(sql, values));
    std::vector<uint64_t> numbers(count);
    std::vector<const char*> data;
    std::vector<int> lengths;
    for (int i = 0; i < count; ++i) {
      const absl::string_view bytes = BytesOf(values[i], &numbers[i]);
      data.push_back(bytes.data());
      lengths.push_back(static_cast<int>(bytes.size()));
    }
    ASSIGN_OR_RETURN(
        const Result result,
        Check(PQexecPrepared(connection_, name.c_str(), count, data.data(), lengths.data(),
                             std::vector(count, kBinary).data(), kBinary)));
    for (int row = 0; row < PQntuples(result.get()); ++row) visit(PostgresRow(result.get(), row));
    return absl::OkStatus();
  }

  absl::Status Insert(const std::string& table, int width, const Values& values) override {
    if (values.empty()) return absl::OkStatus();
    // COPY's signature, with no flags and no extension.
    std::string data("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", 19);
    for (size_t i = 0; i < values.size(); ++i) {
      if (i % width == 0) AppendBigEndian(width, 2, &data);
      uint64_t room = 0;
      const absl::string_view bytes = BytesOf(values[i], &room);
      AppendBigEndian(bytes.size(), 4, &data);
      data.append(bytes.data(), bytes.size());
    }
    AppendBigEndian(UINT16_MAX, 2, &data);
    RETURN_IF_ERROR(RunScript(absl::StrCat("COPY ", table, " FROM STDIN (FORMAT binary)")));
    // The result tells of any failure of these.
    PQputCopyData(connection_, data.data(), static_cast<int>(data.size()));
    PQputCopyEnd(connection_, nullptr);
    absl::Status status = Check(PQgetResult(connection_)).status();
    PQclear(PQgetResult(connection_));
    return status;
  }

  absl::Status RunScript(const std::string& sql) override {
    return Check(PQexec(connection_, Translate(sql).c_str())).status();
  }

  absl::StatusOr<bool> HasTable(const std::string& name) override {
    return Integer("SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = current_schema()",
                   {name});
  }
  absl::Status LockOutOthers(int64_t lock) override {
    constexpr int64_t kOurs = 0x5354'5053'0000'0000;  // "STPS"
    return Run("SELECT pg_advisory_xact_lock(?)", {kOurs + lock});
  }
  absl::Status Begin(bool writes) override {
    return RunScript(writes ? "BEGIN ISOLATION LEVEL READ COMMITTED"
                            : "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  }
  bool IsBroken() const override { return has_failed_ || PQstatus(connection_) != CONNECTION_OK; }

 private:
  absl::Status Error(const PGresult* result) const {
    const char* primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    absl::string_view text = primary != nullptr ? primary : PQerrorMessage(connection_);
    text = absl::StripAsciiWhitespace(text.substr(0, text.find('\n')));
    return absl::UnavailableError(absl::StrCat(
        "the PostgreSQL database failed (", text, "); ",
        IsBroken() ? "check that it runs, and the address, user and password in --db"
                   : "check its log, its disk, and that the user may create and change tables"));
  }

  absl::StatusOr<Result> Check(PGresult* raw) {
    Result result(raw, PQclear);
    const ExecStatusType status = PQresultStatus(raw);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_COPY_IN)
      return result;
    // After an error that is not a statement's own, the library may still call the connection good.
    const char* severity = PQresultErrorField(raw, PG_DIAG_SEVERITY_NONLOCALIZED);
    has_failed_ |= severity == nullptr || absl::string_view(severity) != "ERROR";
    return Error(raw);
  }

  absl::StatusOr<std::string> Prepared(const std::string& sql, const Values& values) {
    if (const auto known = names_.find(sql); known != names_.end()) return known->second;
    std::string name = absl::StrCat("s", names_.size());
    std::vector<Oid> types;
    for (const Value& value : values) types.push_back(kTypes[value.index()]);
    RETURN_IF_ERROR(Check(PQprepare(connection_, name.c_str(), Translate(sql).c_str(),
                                    static_cast<int>(types.size()), types.data()))
                        .status());
    return names_[sql] = name;
  }

  PGconn* connection_ = nullptr;
  bool has_failed_ = false;
  absl::flat_hash_map<std::string, std::string> names_;  // Of prepared statements, by their text.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenPostgres(const std::string& url) {
  // The library's own message would repeat the URL, with its password.
  PQconninfoOption* parsed = PQconninfoParse(url.c_str(), nullptr);
  if (parsed == nullptr) {
    return absl::InvalidArgumentError(
        "the URL of --db is malformed; write it as postgresql://USER@HOST:PORT/DATABASE");
  }
  PQconninfoFree(parsed);
  return std::make_unique<Database>([url] { return Postgres::Open(url); },
                                    Database::Traits{kWriters, kStepRowBytes});
}

}  // namespace stepscope
