#ifndef STEPSCOPE_STEPS_TRACKS_WORK_SITES_H_
#define STEPSCOPE_STEPS_TRACKS_WORK_SITES_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/python/python_processes.h"
#include "steps/tracks/server_threads.h"
#include "steps/tracks/track_look.h"

namespace stepscope {

// A function or a loop in a look's stack that may be called, or come round, for each piece of work.
struct WorkSite {
  size_t frame = 0;
  const CodeLoop* loop = nullptr;  // Null for the function's calls.
  bool serves = false;
  bool is_root = false;     // Nothing in its track or thread has called it.
  bool is_library = false;  // It stands in where no request reaches the job's own code.
  bool suspends = false;    // The look is a suspension, or stands in for those that cannot be seen.
  bool sleeps = false;      // The look is a suspension in a sleep that the frame has asked for.
};

// Proposes the sites of one process.
class WorkSites {
 public:
  // Outermost first. `server` is null unless the thread serves.
  std::vector<WorkSite> In(const PythonProcess& python, const TrackLook& look,
                           const ServerThreads::Server* server);

 private:
  void AddHandler(const TrackLook& look, const ServerThreads::Server& server,
                  std::vector<WorkSite>& sites);
  void AddLibraryHandler(const TrackLook& look, const ServerThreads::Server& server,
                         std::vector<WorkSite>& sites);

  bool has_handler_ = false;
  bool has_tracks_ = false;
  // Of the library functions in requests, while no handler has been seen.
  struct Tally {
    int samples = 0;
    size_t depth = 0;
  };
  absl::flat_hash_map<uint64_t, Tally> tallies_;
  int most_samples_ = 0;
};

// Whether it is of the job's own code. It must have been studied.
bool IsOwn(const PythonFrame& frame);
void StudyFrames(const PythonProcess& python, const PythonStack& stack);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_WORK_SITES_H_
