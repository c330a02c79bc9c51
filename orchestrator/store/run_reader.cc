#include "orchestrator/store/run_reader.h"

#include "base/host.h"

namespace stepscope {
namespace {

class OwnersSql final : public Sql {
 public:
  OwnersSql(Sql* sql, const RunOwner* owner) : sql_(sql), owner_(owner) {}

  absl::Status Query(const std::string& text, const Values& values, Visitor visit) override {
    Values all = {int64_t{owner_->uid}, owner_->host, int64_t{owner_->uid}, owner_->host};
    all.insert(all.end(), values.begin(), values.end());
    return sql_->Query(
        "WITH runs AS NOT MATERIALIZED (SELECT * FROM $STORED runs WHERE owner_uid = ? AND host = "
        "?), listings AS NOT MATERIALIZED (SELECT * FROM $STORED listings WHERE owner_uid = ? AND "
        "host = ?) " +
            text,
        all, visit);
  }

  absl::Status Insert(const std::string& /*table*/, int /*width*/,
                      const Values& /*values*/) override {
    return OnlyQueries();
  }
  absl::Status RunScript(const std::string& /*sql*/) override { return OnlyQueries(); }
  absl::StatusOr<bool> HasTable(const std::string& /*name*/) override { return OnlyQueries(); }
  absl::Status LockOutOthers(int64_t /*lock*/) override { return OnlyQueries(); }
  absl::Status Begin(bool /*writes*/) override { return OnlyQueries(); }
  bool IsBroken() const override { return sql_->IsBroken(); }

 private:
  static absl::Status OnlyQueries() { return absl::InternalError("a reader may only query"); }

  Sql* sql_;
  const RunOwner* owner_;
};

}  // namespace

RunOwner RunOwner::OnThisHost(uint32_t uid) { return {uid, HostName()}; }

absl::Status RunReader::Read(Database::Body body) const {
  return database_->Read([&](Sql& sql) {
    if (!owner_) return body(sql);
    OwnersSql own(&sql, &*owner_);
    return body(own);
  });
}

}  // namespace stepscope
