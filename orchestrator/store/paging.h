#ifndef STEPSCOPE_ORCHESTRATOR_STORE_PAGING_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_PAGING_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "proto/query.pb.h"

namespace stepscope {

inline constexpr int64_t kDefaultPageSize = 100;
inline constexpr int64_t kMaxPageSize = 1000;

inline int64_t PageSize(uint32_t limit) {
  return limit == 0 ? kDefaultPageSize : std::min<int64_t>(limit, kMaxPageSize);
}

struct Page {
  int64_t offset = 0;  // From the start.
  int64_t limit = 0;
};

// The page that a request's offset and limit name.
template <typename Request>
Page Paginate(const Request& request, int64_t total, v1::Pagination* out) {
  const int64_t offset = request.offset();
  const Page page{offset >= 0 ? offset : std::max<int64_t>(total + offset, 0),
                  PageSize(request.limit())};
  out->set_offset(page.offset);
  out->set_limit(page.limit);
  out->set_total(total);
  out->set_has_more(page.offset < total - page.limit);
  return page;
}

// Keeps a reply within what its reader takes. Its first item always stays.
class ReplyRoom {
 public:
  explicit ReplyRoom(size_t bytes) : left_(static_cast<int64_t>(bytes)) {}

  // Takes the last item out again if it does not fit, and then lowers the page's limit.
  template <typename Item>
  bool Fits(google::protobuf::RepeatedPtrField<Item>* items, v1::Pagination* page) {
    left_ -= static_cast<int64_t>(items->rbegin()->ByteSizeLong());
    if (left_ >= 0 || items->size() == 1) return true;
    items->RemoveLast();
    if (page != nullptr) {
      page->set_limit(items->size());
      page->set_has_more(true);
    }
    return false;
  }

 private:
  int64_t left_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_PAGING_H_
