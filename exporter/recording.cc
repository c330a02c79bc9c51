#include "exporter/recording.h"

#include <poll.h>
#include <unistd.h>

#include <bit>
#include <climits>
#include <cstring>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/token_bucket.h"
#include "proto/batch.h"
#include "proto/packing.h"

namespace stepscope {
namespace {

static_assert(std::endian::native == std::endian::little);

// The line ending and end-of-file mark show up a transfer in text mode.
constexpr absl::string_view kMagic = "STEPSCOPE\r\n\x1a";

void AppendNumber(uint32_t number, std::string* out) {
  out->append(reinterpret_cast<const char*>(&number), sizeof number);
}

// A slow reader of a pipe may hold the run up for this long in all. It earns a tenth of the time
// that passes, so its pauses are forgiven in a long run, while the end of a run stays bounded.
constexpr int64_t kPipePatienceNs = 9 * kSecond;
constexpr int kPipeCheckMs = 10;

class RecordingWriter final : public BatchSink {
 public:
  RecordingWriter(UniqueFd file, bool started) : file_(std::move(file)), started_(started) {}

  absl::Status Write(const v1::Batch& batch) override {
    const std::string packed = Pack(batch);
    std::string bytes;
    if (!std::exchange(started_, true)) {
      bytes = std::string(kMagic);
      AppendNumber(kRecordingVersion, &bytes);
    }
    AppendNumber(packed.size(), &bytes);
    bytes += packed;
    absl::Status status = WriteUnlessStalled(bytes);
    if (status.ok()) return status;
    return {status.code(), absl::StrCat("the recording stops early (", status.message(),
                                        "); make room, or give -o a file elsewhere")};
  }

 private:
  absl::Status WriteUnlessStalled(absl::string_view bytes) {
    if (lseek(file_.get(), 0, SEEK_CUR) >= 0) return WriteAll(file_.get(), bytes);
    for (size_t at = 0; at < bytes.size(); at += PIPE_BUF) {
      pollfd request{.fd = file_.get(), .events = POLLOUT};
      for (int wait_ms = 0; true; wait_ms = kPipeCheckMs) {
        const int64_t from_ns = MonotonicNow();
        const int ready = poll(&request, 1, wait_ms);
        if (wait_ms != 0 && !waiting_ns_.Take(MonotonicNow() - from_ns, from_ns))
          return absl::DeadlineExceededError("its reader has stalled, or is too slow");
        if (ready > 0) break;
      }
      RETURN_IF_ERROR(WriteAll(file_.get(), bytes.substr(at, PIPE_BUF)));
    }
    return absl::OkStatus();
  }

  UniqueFd file_;
  bool started_;
  TokenBucket waiting_ns_{kPipePatienceNs, 10};
};

absl::Status ReadHeader(int fd, absl::string_view name) {
  char header[kMagic.size() + sizeof kRecordingVersion];
  const absl::StatusOr<size_t> count = ReadUpTo(fd, header, sizeof header);
  if (!count.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", count.status().message(),
                                                   "; give a file that stepscope wrote with -o"));
  }
  const size_t compared = std::min(*count, kMagic.size());
  if (absl::string_view(header, compared) != kMagic.substr(0, compared)) {
    return absl::InvalidArgumentError(absl::StrCat(
        name, " is not a stepscope recording; give a file that run or attach wrote with -o"));
  }
  if (*count < sizeof header) {
    return absl::DataLossError(
        absl::StrCat(name, *count == 0 ? " is empty" : " is cut before its first batch",
                     "; copy it again, or record again"));
  }
  uint32_t version = 0;
  std::memcpy(&version, header + kMagic.size(), sizeof version);
  if (version == kRecordingVersion) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat(name, " has format version ", version,
                                               " and this stepscope reads version ",
                                               kRecordingVersion, "; use a newer stepscope"));
}

class BatchReader {
 public:
  explicit BatchReader(int fd) : fd_(fd) {}

  // False at the file's end. An error says in a few words what is wrong.
  absl::StatusOr<bool> Next(v1::Batch* batch) {
    uint32_t length = 0;
    ASSIGN_OR_RETURN(size_t count, ReadUpTo(fd_, &length, sizeof length));
    if (count == 0) return false;
    if (count < sizeof length) return absl::DataLossError("is cut");
    if (length > kMaxPackedBatchBytes) return absl::DataLossError("is damaged");
    packed_.resize(length);
    ASSIGN_OR_RETURN(count, ReadUpTo(fd_, packed_.data(), length));
    if (count < length) return absl::DataLossError("is cut");
    if (!Unpack(packed_, kMaxBatchBytes, batch) || !ValidateBatch(*batch).ok()) {
      return absl::DataLossError("is damaged");
    }
    return true;
  }

 private:
  int fd_;
  std::string packed_;
};

}  // namespace

std::unique_ptr<BatchSink> MakeRecordingWriter(UniqueFd file) {
  return std::make_unique<RecordingWriter>(std::move(file), /*started=*/false);
}

std::unique_ptr<BatchSink> ResumeRecordingWriter(UniqueFd file) {
  constexpr off_t kHeaderBytes = kMagic.size() + sizeof kRecordingVersion;
  const off_t size = lseek(file.get(), 0, SEEK_END);
  off_t whole = size < kHeaderBytes ? 0 : kHeaderBytes;
  uint32_t length = 0;
  const bool readable = ReadAt(file.get(), 0, &length, 1);
  while (whole != 0 && ReadAt(file.get(), whole, &length, sizeof length) && length != 0 &&
         std::cmp_less_equal(whole + sizeof length + length, size)) {
    whole += static_cast<off_t>(sizeof length + length);
  }
  if (readable && ftruncate(file.get(), whole) == 0) lseek(file.get(), whole, SEEK_SET);
  // A pipe has had its header.
  return std::make_unique<RecordingWriter>(std::move(file), /*started=*/size < 0 || whole != 0);
}

absl::StatusOr<v1::Run> ReadRunOfRecording(int fd) {
  RETURN_IF_ERROR(ReadHeader(fd, "the recording"));
  v1::Batch batch;
  if (!BatchReader(fd).Next(&batch).value_or(false)) return absl::DataLossError("no whole batch");
  return batch.run();
}

absl::StatusOr<RecordingState> ReadRecording(int fd, absl::string_view name,
                                             const std::function<void(const v1::Batch&)>& visit) {
  RETURN_IF_ERROR(ReadHeader(fd, name));
  BatchReader reader(fd);
  RecordingState state;
  v1::Batch batch;
  v1::Run run;
  uint64_t next_sequence = 0;
  std::string fault = "has no end (its profiler was stopped or killed, or is still running)";
  while (true) {
    const absl::StatusOr<bool> more = reader.Next(&batch);
    state.damaged = !more.ok();
    if (state.damaged) fault = std::string(more.status().message());
    if (!more.value_or(false)) break;
    if (state.batch_count == 0) run = batch.run();
    // A daemon that dies may take a batch with it. The summary counts those.
    if (batch.sequence() < next_sequence || !IsSameRun(run, batch.run())) {
      state.damaged = true;
      fault = "is damaged";
      break;
    }
    if (KnowsMore(batch.run(), run)) run = batch.run();
    ++state.batch_count;
    next_sequence = NextSequence(batch);
    if (batch.has_end()) fault.clear();
    visit(batch);
  }
  if (state.batch_count == 0) {
    return absl::DataLossError(
        absl::StrCat(name, " ", fault, ", with no whole batch; copy it again, or record again"));
  }
  if (!fault.empty()) {
    state.remark =
        absl::StrCat(name, " ", fault, "; this is all up to its last whole batch (number ",
                     state.batch_count, "); for the rest, copy it again or record again");
  }
  return state;
}

}  // namespace stepscope
