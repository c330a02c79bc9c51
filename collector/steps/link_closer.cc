#include "collector/steps/link_closer.h"

namespace stepscope {
namespace {

// The kernel's waits overlap.
constexpr size_t kMaxThreads = 8;

}  // namespace

void LinkCloser::Close(std::vector<UniqueFd> links) {
  for (UniqueFd& link : links) {
    if (threads_.size() < kMaxThreads) {
      threads_.emplace_back([this] {
        while (std::optional<UniqueFd> next = queue_.Pop()) next->Reset();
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
