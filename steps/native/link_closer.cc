#include "steps/native/link_closer.h"

namespace stepscope {
namespace {

// The kernel's waits overlap, so this many keep up with a thousand short-lived processes a second.
constexpr size_t kMaxThreads = 192;

}  // namespace

void LinkCloser::Close(std::vector<UniqueFd> links) {
  for (UniqueFd& link : links) {
    if (++open_ > threads_.size() && threads_.size() < kMaxThreads) {
      threads_.emplace_back([this] {
        while (std::optional<UniqueFd> next = queue_.Pop()) {
          next->Reset();
          --open_;
        }
      });
    }
    queue_.Push(std::move(link));
  }
}

LinkCloser::~LinkCloser() {
  queue_.Close();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace stepscope
